"""The pretrained encoder: against transformers, and as users fetch and run it."""

import hashlib
import http.server
import os
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from checkpoint import random_whisper

from mlseg import stages
from mlseg.arrays import Listener
from mlseg.features.audio import read_audio
from mlseg.features.encoder import MARGIN, RATE, WINDOW, windows
from mlseg.features.pretrained import open_encoder
from mlseg.features.vectors import Projection, Vectors
from mlseg.formats.archive import ArchiveWriter, read_entry, read_index
from mlseg.formats.datadir import read_data, read_transcripts
from mlseg.formats.wav import write_wav
from mlseg.graph.graph import read_graph
from mlseg.language.wer import edit_distance
from mlseg.model.classifier import Classifier
from mlseg.model.model import read_model
from mlseg.nn.whisper import WhisperEncoder
from mlseg.runtime.output import Output
from mlseg.runtime.settings import bundled
from mlseg.training.state_loss import through_states


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return random_whisper(tmp_path_factory.mktemp("checkpoint") / "whisper")


@pytest.fixture(scope="module")
def encoded(run, trained, whisper, tmp_path_factory):
    """A folder with train/ and test/, a model on their vectors, and final/ with its network, graph and encoder."""
    root = tmp_path_factory.mktemp("encoded")
    for part in ("train", "test"):
        run("subset", trained / part, root / part)
        run("encode", root / part, whisper)
    config = "--config", bundled("conf") / "encoder.yaml", "--encoded-dimension", 12, "--lda-dimension", 24
    run("init", root / "train", root / "first", "--earlier", trained / "model", *config)
    run("train", root / "train", root / "first", root / "model", "--iterations", 2)
    run(
        "network",
        root / "train",
        root / "model",
        root / "final",
        "--width",
        48,
        "--layers",
        2,
        "--epochs",
        16,
        "--copies",
        1,
    )
    run("graph", root / "model", root / "final", "--lm", trained / "lm.arpa")
    run("fetch", whisper, "--out", root / "final")
    return root


def speech(trained, count):
    utterances = read_data(trained / "test")[:count]
    return np.concatenate([read_audio(each, RATE) for each in utterances]), [w for u in utterances for w in u.words]


def test_whisper_tiny_gives_what_transformers_gives(trained):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    encoder, name = open_encoder("openai/whisper-tiny"), "openai/whisper-tiny"
    samples = np.resize(speech(trained, 12)[0], 30 * RATE)
    theirs = transformers.WhisperFeatureExtractor()(samples / 32768, sampling_rate=RATE).input_features[0]
    ours = encoder.log_mel(np.pad(samples, 200, "reflect"))[:, :-1]
    np.testing.assert_allclose(ours - ours.max(), theirs - theirs.max(), atol=2e-3)

    model = transformers.WhisperModel.from_pretrained(name).encoder
    model.layer_norm = torch.nn.Identity()
    with torch.no_grad():
        expected = model(torch.tensor(theirs)[None], output_hidden_states=True).hidden_states[1:]
    for layer, exact in zip(
        WhisperEncoder(encoder.weights, encoder.heads, [1, 2, 3, 4])(theirs), expected, strict=True
    ):
        errors = np.linalg.norm(layer - exact[0].numpy(), axis=1) / np.linalg.norm(exact[0].numpy(), axis=1)
        assert np.median(errors) < 0.08


@pytest.mark.parametrize("length", [1, 320, 321, 320 * (WINDOW + MARGIN) + 319, 320 * (WINDOW + MARGIN) + 320, 555_555])
def test_windows_give_each_vector_once_whatever_the_blocks(length):
    samples = np.arange(1, length + 1, dtype=np.float32)
    for size in (1000, 1 << 20):
        blocks = (samples[at : at + size] for at in range(0, length, size))
        firsts = np.concatenate([own[::320][kept] for own, kept in windows(blocks)])
        np.testing.assert_array_equal(firsts, np.pad(samples, (0, 320))[80::320][: -(-length // 320)])


def test_vectors_do_not_depend_on_the_level(whisper, trained):
    encoder, samples = open_encoder(str(whisper)), speech(trained, 1)[0]
    assert np.abs(encoder.encode([samples]).astype(int) - encoder.encode([samples / 32])).max() <= 1


@pytest.mark.parametrize("frames_a_row", [1, 2])
def test_projected_vectors_are_at_the_times_of_the_frames(tmp_path, frames_a_row):
    times = (np.arange(80 // frames_a_row) + 0.5) * frames_a_row - 0.5
    with Output(tmp_path, "encode", None) as output, ArchiveWriter(output, "encoded") as archive:
        archive.write("a", times[:, None].astype(np.float32))
    vectors = Vectors(read_index(tmp_path / "encoded.scp")["a"], len(times), 1, frames_a_row)
    projection = Projection(*np.float32([[3], [2]]), np.ones((1, 1), np.float32))
    np.testing.assert_allclose(projection.frames(vectors.after(7), 20)[:, 0], (np.arange(7, 27) - 3) / 2, atol=1e-5)


def test_both_systems_recognise_and_the_hidden_formants_still_work(run, encoded, tmp_path):
    for model in ("model", "final"):
        run("decode", encoded / "test", encoded / model, encoded / "final", tmp_path / model)
        assert stages.score(encoded / "test/text", tmp_path / model / "hyp.txt").wer.percent < 15
    run("infer", encoded / "test", encoded / "final", tmp_path / "heard", "--tracker", "scale", "--no-csv")
    heard, tracked = read_index(tmp_path / "heard/hertz.scp"), read_index(encoded / "test/formants.scp")
    ours, theirs = (np.concatenate([read_entry(index[key]) for key in heard]) for index in (heard, tracked))
    clear = theirs[:, 5] < 0.05 * theirs[:, 1]
    assert np.corrcoef(ours[clear, 1], theirs[clear, 1])[0, 1] > 0.85


def test_final_works_alone_on_a_long_recording(run, trained, encoded, whisper, tmp_path):
    samples, words = speech(trained, 32)
    assert len(samples) > 62 * RATE
    (tmp_path / "in").mkdir()
    write_wav(tmp_path / "in/long.wav", samples / 32768, RATE)
    (tmp_path / "in/long.txt").write_text(" ".join(words))
    final, away = shutil.copytree(encoded / "final", tmp_path / "final"), whisper.rename(tmp_path / "away")
    try:
        (tmp_path / "hyp").write_text("a " + run("transcribe", final, tmp_path / "in/long.wav").stdout)
        run("align", tmp_path / "in", final, tmp_path / "out")
    finally:
        away.rename(whisper)
    (tmp_path / "ref").write_text("a " + " ".join(words))
    assert stages.score(tmp_path / "ref", tmp_path / "hyp").wer.percent < 20
    aligned = [line.split() for line in (tmp_path / "out/words.ctm").read_text().splitlines()]
    assert [line[4] for line in aligned] == words and np.mean([float(line[5]) for line in aligned]) > 0.6


def test_listening_gives_partial_results_a_block_at_a_time_and_then_the_words(trained, encoded):
    (samples, words), listener = speech(trained, 4), Listener(encoded / "final", RATE)
    results = listener.feed(samples / 32768) + listener.finish()
    heard = " ".join(each.text for each in results if each.final).split()
    assert edit_distance(words, heard) < 0.25 * len(words) and not results[0].final and results[0].seconds < 2


def test_another_networks_features_serve_at_100_frames_a_second(run, trained, encoded, tmp_path):
    for part in ("train", "test"):
        run("subset", trained / part, tmp_path / part)
        with Output(tmp_path / part, "theirs", None) as output, ArchiveWriter(output, "encoded") as archive:
            for key, entry in read_index(encoded / part / "encoded.scp").items():
                archive.write(key, read_entry(entry)[:, :40].repeat(2, axis=0)[1:])
    options = "--earlier", trained / "model", "--keep-tree", "--encoded", "--encoded-dimension", 8
    run("init", tmp_path / "train", tmp_path / "first", *options)
    run(
        "network",
        tmp_path / "train",
        tmp_path / "first",
        tmp_path / "model",
        "--width",
        48,
        "--layers",
        2,
        "--epochs",
        16,
    )
    run("decode", tmp_path / "test", tmp_path / "model", trained / "graph", tmp_path / "decode")
    assert stages.score(tmp_path / "test/text", tmp_path / "decode/hyp.txt").wer.percent < 25
    audio = read_data(trained / "test")[0].audio
    failure = run("transcribe", tmp_path / "model", audio, "--graph", trained / "graph", fails=True)
    assert "another network's features" in failure.stderr


def test_missing_vectors_and_another_encoders_are_refused(run, trained, encoded, tmp_path):
    run("subset", trained / "test", data := tmp_path / "test")
    arguments = "decode", data, encoded / "final", encoded / "final", tmp_path / "decode"
    assert "run `mlseg encode" in run(*arguments, fails=True).stderr
    run("encode", data, random_whisper(tmp_path / "other", seed=1))
    assert "with other weights" in run(*arguments, fails=True).stderr
    assert read_transcripts(data / "text").keys() == read_index(data / "encoded.scp").keys()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("model.safetensors", b"\x10\0\0\0\0\0\0\0{}", "damaged, or not a Whisper model"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("config.json", b'{"model_type": "wav2vec2"}', "this is a wav2vec2 model"),
        ("config.json", b"{", "damaged, or not a Whisper model"),
    ],
)
def test_a_bad_checkpoint_is_one_line_and_no_file(run, whisper, tmp_path, name, contents, cause):
    file = shutil.copytree(whisper, tmp_path / "bad") / name
    file.unlink() if contents is None else file.write_bytes(contents)
    (line,) = run("fetch", tmp_path / "bad", "--out", tmp_path / "out", fails=True).stderr.splitlines()
    assert cause in line and not (tmp_path / "out").exists()


def test_a_download_may_be_damaged_or_offline_and_is_made_once(whisper, tmp_path):
    flipped, served = [True], []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.body = (whisper / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(self.body).hexdigest()}"')
            self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            served.append(self.path)
            is_damaged = self.path.endswith("safetensors") and flipped and flipped.pop()
            self.wfile.write(self.body[:-1] + b"?" if is_damaged else self.body)

        def log_message(self, *_):
            pass

    def fetch(*arguments):
        environment = {key: value for key, value in os.environ.items() if not re.search("(?i)proxy|^HF_", key)}
        environment |= {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        environment |= {"HF_HUB_CACHE": str(tmp_path / "cache/hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-m", "mlseg", "fetch", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path)
        return done.returncode, done.stderr.splitlines()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status, lines = fetch("lab/whisper", "--out", "out")
        assert status and "the download was damaged" in lines[-1] and not (tmp_path / "out").exists()
        assert fetch("lab/whisper")[0] == 0
        server.shutdown()
    assert sum(path.endswith("safetensors") for path in served) == 2
    assert fetch("lab/whisper", "--out", "out")[0] == 0 and (tmp_path / "out/encoder.npz").is_file()
    status, (line,) = fetch()
    assert status and "openai/whisper-base" in line
    status, (line,) = fetch("lab/other", "--optional", "--out", "none")
    assert status == 0 and "no connection; going on without" in line and not (tmp_path / "none/encoder.npz").exists()


def test_the_gradient_through_the_states_is_that_of_their_log_probabilities():
    rng, first = np.random.default_rng(0), np.array([0, 1, 4, 6])
    outputs, contexts, errors = (rng.standard_normal(shape) for shape in ((5, 3 + 2), (6, 2 + 1), (5, 6)))

    def loss(outputs, contexts):
        scores = Classifier(None, None, first, contexts, np.zeros(6)).state_scores(outputs, 1).T
        return (errors * (scores - np.log(np.exp(scores).sum(1, keepdims=True)))).sum()

    slopes = through_states(Classifier(None, None, first, contexts, None), outputs, errors)
    for scales in np.eye(2) * 1e-6:
        moves = [scale * rng.standard_normal(own.shape) for scale, own in zip(scales, slopes, strict=True)]
        expected = loss(outputs + moves[0], contexts + moves[1]) - loss(outputs, contexts)
        assert sum((move * own).sum() for move, own in zip(moves, slopes, strict=True)) == pytest.approx(expected, 1e-3)


def test_sequence_training_and_a_letter_model_serve_a_lexicon_that_is_spelt(
    run, trained, encoded, tmp_path, monkeypatch, caplog
):
    """The digits' phones stand in for letters."""
    monkeypatch.setattr("mlseg.graph.spelling_model._FEWEST_WORDS", 3)
    monkeypatch.setattr("mlseg.language.spelling.Speller.share_spelt", lambda _: 1)
    monkeypatch.setattr("mlseg.graph.open_vocabulary.new_word_share", lambda _: 0.01)
    monkeypatch.setattr("mlseg.graph.letter_model._WIDTH", 32)
    options = "--width", 48, "--layers", 2, "--epochs", 12, "--copies", 0, "--sequence-epochs", 2
    run("network", encoded / "train", encoded / "model", tmp_path / "model", *options)
    first, last = map(float, re.search(r"went from (\S+)% to (\S+)%", caplog.text).groups())
    assert last < first

    words = "--lm", trained / "lm.arpa", "--text", trained / "train/text"
    run("graph", encoded / "model", tmp_path / "first", *words)
    run("graph", encoded / "model", tmp_path / "graph", *words, "--earlier", tmp_path / "first")
    assert read_graph(tmp_path / "graph", read_model(encoded / "model")).letters
    run("decode", encoded / "test", tmp_path / "model", tmp_path / "graph", tmp_path / "decode")
    assert stages.score(encoded / "test/text", tmp_path / "decode/hyp.txt").wer.percent < 20
    assert run("lattice", "min-risk", tmp_path / "decode").stdout == (tmp_path / "decode/hyp.txt").read_text()

    (tmp_path / "text").write_text("a nothing known\n")
    failure = run("graph", encoded / "model", tmp_path / "bad", *words[:3], tmp_path / "text", fails=True)
    assert "none of its words is in the lexicon" in failure.stderr
