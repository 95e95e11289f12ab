import os
from pathlib import Path

from mlseg.corpus.readers import CorpusSettings, folder
from mlseg.corpus.readers.published import read_published
from mlseg.formats.datadir import write_data
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


@stage(source="src", writes="data", always_runs=True)
def prepare(kind: str, src: Path, data: Path, *, settings: CorpusSettings, workers: Workers) -> None:
    """Turn the corpus SRC into the data directory DATA: wav.scp, text, utt2spk and spk2utt.

    With the KIND `folder`, SRC is your own: a folder with a transcript beside each recording; one recording, or its
    transcript; or a CSV or TSV table with the columns `audio` and `text`, and perhaps `speaker`, `start`, `end` and
    `channel`. A transcript is plain text or .docx, perhaps with `NAME:` labels; a TextGrid; ELAN's .eaf; FAVE's or
    Audacity's rows; subtitles (.srt, .vtt); or Whisper's JSON.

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
        utterances = read_published(kind, src, settings, workers)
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
    speakers = sorted(
        {utterance.speaker for utterance in kept if not utterance.lines}
        | {line.speaker for each in kept for line in each.lines}
    )
    log.info("speakers (%d): %s%s", len(speakers), ", ".join(speakers[:8]), ", ..." * (len(speakers) > 8))
    if all(utterance.words is None for utterance in kept):
        log.warning("%s: found no transcripts, so this can be recognised but not trained on or aligned", src)
