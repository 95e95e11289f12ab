import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mlseg.formats.corpora import CorpusSettings, an4, demo, folder, fsdd, librispeech, timit
from mlseg.formats.datadir import Utterance, write_data
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


class Corpus(NamedTuple):
    """`url` has `{part}` in it if each part is a download of its own. `make` generates SRC before it is read."""

    read: Callable[[Path, CorpusSettings], list[Utterance]]
    url: str | None = None
    make: Callable[[Path, Workers], None] | None = None


def _make_demo(src: Path, workers: Workers) -> None:
    if not src.exists() or not any(src.iterdir()):
        from mlseg.formants.demo import make_demo_corpus

        log.info("making a corpus of synthetic speech in %s", src)
        make_demo_corpus(src, workers)


CORPORA = {
    "an4": Corpus(an4.read, an4.URL),
    "demo": Corpus(demo.read, make=_make_demo),
    "fsdd": Corpus(fsdd.read, fsdd.URL),
    "librispeech": Corpus(librispeech.read, librispeech.URL),
    "timit": Corpus(timit.read),
}


def _download(kind: str, src: Path, settings: CorpusSettings) -> None:
    from mlseg.formats.corpora.download import download

    usual = CORPORA[kind].url
    if usual is None:
        raise MlsegError(f"{kind} is not a corpus that can be downloaded")
    if "{part}" in usual:
        if not settings.part:
            raise MlsegError(f"{kind} is downloaded a part at a time; name one with --part")
        src = src / settings.part
    download(settings.url or usual.format(part=settings.part), src)


def _read_published(kind: str, src: Path, settings: CorpusSettings, workers: Workers) -> list[Utterance]:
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


@stage
def prepare(kind: str, src: Path, data: Path, *, settings: CorpusSettings, workers: Workers) -> None:
    """Turn the corpus SRC into the data directory DATA: wav.scp, text, utt2spk and spk2utt.

    With the KIND `folder`, SRC is your own: a folder with a .txt, .lab or .TextGrid transcript beside each recording,
    or a CSV or TSV table with the columns `audio` and `text`, and perhaps `speaker`, `start` and `end`.

    Otherwise KIND is an4, fsdd, librispeech, timit or demo. The audio stays where it is. The demo is synthetic speech,
    which is made in SRC, with a lexicon.txt, if that folder is missing or empty.

    Example:
      mlseg prepare folder recordings data/all
      mlseg prepare an4 corpora/an4 data/train --part train --download
      mlseg prepare librispeech LibriSpeech/dev-clean data/dev
    """
    if settings.speaker and (settings.speaker in ("chapter", "reader")) == (kind == "folder"):
        raise MlsegError(f"--speaker {settings.speaker} does not apply to {kind}")
    unmatched: list[str] = []
    if kind == "folder":
        utterances = folder.read(src, settings, unmatched.append)
    else:
        utterances = _read_published(kind, src, settings, workers)
    if not utterances:
        cause = f" that have transcripts; {unmatched[-1]}" if unmatched else ""
        raise MlsegError(f"{src}: found no {'' if kind == 'folder' else kind + ' '}recordings here{cause}")
    tally = Tally("prepare")
    for utterance in utterances:
        if os.path.isfile(utterance.audio):
            tally.done += 1
        else:
            tally.fail(utterance.id, f"{utterance.audio}: there is no such file")
    with Output(data, "prepare", settings) as output:
        kept = [utterance for utterance in utterances if utterance.id not in tally.failed]
        write_data(output, kept)
        folder.list_unmatched(output, unmatched, "prepare.unmatched")
        tally.finish(output)
    speakers = sorted({utterance.speaker for utterance in kept})
    log.info("speakers (%d): %s%s", len(speakers), ", ".join(speakers[:8]), ", ..." * (len(speakers) > 8))
    if all(utterance.words is None for utterance in kept):
        log.warning("%s: found no transcripts, so this can be recognised but not trained on or aligned", src)
