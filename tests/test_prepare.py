import http.server
import io
import tarfile
import threading

import pytest
from samples import write

from mlseg.formats.datadir import read_data

AN4 = {
    "etc/an4_train.fileids": "an4_clstk/fash/an1-fash-b\nan4_clstk/mblb/an2-mblb-b\nan4_clstk/mblb/an3-mblb-b\n",
    "etc/an4_train.transcription": "<s> GO </s> (an2-mblb-b)\n<s> YES NO </s> (an1-fash-b)\n",
    "wav/an4_clstk/fash/an1-fash-b.sph": "",
    "wav/an4_clstk/mblb/an2-mblb-b.WAV": "",
}
LIBRISPEECH = {"19/198/19-198.trans.txt": "19-198-0000 A B\n", "19/198/19-198-0000.flac": ""}


def tarball(files, top="corpus-main/", extra=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for member in extra:
            tar.addfile(member)
        for name, text in files.items():
            member = tarfile.TarInfo(top + name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    """Serves `server.body` on loopback, promising `server.shortfall` bytes more than it sends."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.send_response(served.status)
            self.send_header("Content-Length", len(served.body) + served.shortfall)
            self.end_headers()
            self.wfile.write(served.body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.shortfall, served.status = 0, 0, 200
        served.options = ("--download", "--url", f"http://127.0.0.1:{served.server_port}/corpus.tar.gz")
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def test_an4_is_downloaded_once_and_read(tmp_path, run, server):
    server.body = tarball(AN4)
    for _ in range(2):
        run("prepare", "an4", tmp_path / "an4", tmp_path / "data", "--part", "train", *server.options)
    assert server.requests == 1
    assert [(u.id, u.speaker, u.words, u.audio[-3:]) for u in read_data(tmp_path / "data")] == [
        ("an1-fash-b", "fash", ("YES", "NO"), "sph"),
        ("an2-mblb-b", "mblb", ("GO",), "WAV"),
    ]
    assert (tmp_path / "data/prepare.failed").read_text().startswith("an3-mblb-b")


def test_fsdd_is_downloaded_and_read(tmp_path, run, server):
    server.body = tarball({"recordings/7_theo_12.wav": "", "recordings/._7_theo_12.wav": "", "README.md": "x"})
    run("prepare", "fsdd", tmp_path / "fsdd", tmp_path / "data", *server.options)
    assert [(u.id, u.speaker, u.words) for u in read_data(tmp_path / "data")] == [("7_theo_12", "theo", ("SEVEN",))]


@pytest.mark.parametrize(("options", "speaker"), [([], "19-198"), (["--speaker", "reader"], "19")])
def test_librispeech_is_downloaded_by_part(tmp_path, run, server, options, speaker):
    server.body = tarball(LIBRISPEECH, "LibriSpeech/dev-clean/")
    run("prepare", "librispeech", tmp_path / "ls", tmp_path / "data", "--part", "dev-clean", *server.options, *options)
    assert [(u.id, u.speaker, u.words) for u in read_data(tmp_path / "data")] == [("19-198-0000", speaker, ("A", "B"))]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shortfall": 100}, "stopped after"),
        ({"status": 404}, "could not be fetched"),
        ({"body": b"<html>moved</html>"}, "not a tar archive"),
        ({"body": tarball(AN4)[:-20]}, "damaged"),
        ({"body": tarball(AN4)[:-8] + bytes(8)}, "damaged"),
        ({"body": tarball({"../../../escaped": "x"})}, "outside the folder"),
    ],
)
def test_a_failed_download_leaves_nothing(tmp_path, run, server, change, cause):
    vars(server).update({"body": tarball(AN4)} | change)
    result = run("prepare", "an4", tmp_path / "an4", tmp_path / "data", "--part", "train", *server.options, fails=True)
    assert cause in result.output
    assert not list(tmp_path.iterdir())


def test_links_in_a_download_are_not_followed(tmp_path, run, server):
    (tmp_path / "mine").mkdir()
    link = tarfile.TarInfo("corpus-main/etc")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "mine")
    server.body = tarball(AN4, extra=[link])
    run("prepare", "an4", tmp_path / "an4", tmp_path / "data", "--part", "train", *server.options)
    assert not list((tmp_path / "mine").iterdir())


def test_mistakes_are_named(tmp_path, run):
    write(tmp_path / "src/notes.txt", "")
    for arguments, cause in [
        (["an5", "src"], "choose from folder, an4"),
        (["an4", "src"], "--part train"),
        (["an4", "src", "--part=test"], "not the AN4 corpus"),
        (["fsdd", "src"], "found no fsdd recordings"),
        (["fsdd", "absent"], "--download"),
    ]:
        kind, source, *options = arguments
        assert cause in run("prepare", kind, tmp_path / source, tmp_path / "data", *options, fails=True).output


@pytest.mark.parametrize(
    ("kind", "name", "part", "size"),
    [
        ("an4", "an4", "train", (948, 74)),
        ("an4", "an4", "test", (130, 10)),
        ("librispeech", "libri5", "train", (2703, 97)),
    ],
)
def test_the_real_corpora(tmp_path, run, corpus, kind, name, part, size):
    run("prepare", kind, corpus(name), tmp_path, "--part", part)
    utterances = read_data(tmp_path)
    assert (len(utterances), len({utterance.speaker for utterance in utterances})) == size
    assert all(utterance.words for utterance in utterances)
