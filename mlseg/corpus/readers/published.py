"""The published corpora that `mlseg prepare` knows, and where to fetch them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mlseg.corpus.readers import CorpusSettings, an4, demo, fsdd, librispeech, timit
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log
from mlseg.runtime.workers import Workers


class Published(NamedTuple):
    """`url` has `{part}` in it if each part is a download of its own. `make` generates SRC before it is read."""

    read: Callable[[Path, CorpusSettings], list[Utterance]]
    url: str | None = None
    make: Callable[[Path, Workers], None] | None = None


def _make_demo(src: Path, workers: Workers) -> None:
    if not src.exists() or not any(src.iterdir()):
        from mlseg.corpus.synthetic import make_demo_corpus

        log.info("making a corpus of synthetic speech in %s", src)
        make_demo_corpus(src, workers)


CORPORA = {
    "an4": Published(an4.read, an4.URL),
    "demo": Published(demo.read, make=_make_demo),
    "fsdd": Published(fsdd.read, fsdd.URL),
    "librispeech": Published(librispeech.read, librispeech.URL),
    "timit": Published(timit.read),
}


def _download(kind: str, src: Path, settings: CorpusSettings) -> None:
    from mlseg.corpus.readers.download import download

    usual = CORPORA[kind].url
    if usual is None:
        raise MlsegError(f"{kind} is not a corpus that can be downloaded")
    if "{part}" in usual:
        if not settings.part:
            raise MlsegError(f"{kind} is downloaded a part at a time; name one with --part")
        src = src / settings.part
    download(settings.url or usual.format(part=settings.part), src)


def read_published(kind: str, src: Path, settings: CorpusSettings, workers: Workers) -> list[Utterance]:
    if kind not in CORPORA:
        raise MlsegError(f"there is no corpus kind called {kind}; choose from folder, {', '.join(CORPORA)}")
    corpus = CORPORA[kind]
    if settings.download or settings.url:
        _download(kind, src, settings)
    if corpus.make:
        corpus.make(src, workers)
    if not src.is_dir():
        raise MlsegError(f"{src}: there is no such folder" + ("; --download fetches the corpus" if corpus.url else ""))
    return corpus.read(src, settings)
