from functools import partial
from pathlib import Path
from typing import Annotated

from mlseg.features.audio import AudioInfo, AudioSettings, audio_blocks, audio_info
from mlseg.features.cepstra import frame_count
from mlseg.formats.checks import Tables, table_problems
from mlseg.formats.datadir import Utterance, read_data
from mlseg.language.lexicon import read_lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log, progress
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


def _check_audio(utterance: Utterance, settings: AudioSettings) -> AudioInfo | str:
    """Decode all of it, since damage can lie anywhere."""
    try:
        info = audio_info(utterance, allow_pipes=settings.allow_pipes)
        blocks = audio_blocks(utterance, info.rate, channel=settings.channel, allow_pipes=settings.allow_pipes)
        samples = sum(map(len, blocks))
    except MlsegError as error:
        return str(error)
    return info if frame_count(samples, info.rate) else f"{utterance.audio}: shorter than one frame (25 ms)"


def _note_missing_words(tables: Tables, path: Path) -> None:
    lexicon = read_lexicon(path)
    missing: dict[str, list[str]] = {}
    for key, row in tables.rows.get("text", {}).items():
        for token in row.value.split():
            if lexicon.lookup(token) is None:
                missing.setdefault(token, []).append(key)
    for token, keys in missing.items():
        log.warning("%s: %s is not in the lexicon (%d in all)", tables.place("text", keys[0]), token, len(keys))
    if missing:
        log.warning("%d words are not in %s, and will be trained and aligned as spoken noise", len(missing), path)


@stage
def validate(
    data: Path,
    *,
    lexicon: Annotated[Path | None, "Also list the words that this lexicon lacks."] = None,
    settings: AudioSettings,
    workers: Workers,
) -> str:
    """List every problem in the data directory DATA, with its file and line, and fail if there is any.

    All the audio is decoded. A word that the lexicon lacks is listed but is no failure.

    Example:
      mlseg validate data/train --lexicon lexicon.txt
    """
    problems: list[str] = []
    utterances = read_data(data, problems.append)
    tables = Tables(data)
    malformed = set(problems)
    problems += [problem for problem in table_problems(tables, utterances) if problem not in malformed]
    audible = [utterance for utterance in utterances if utterance.audio]
    results = progress(workers.map(partial(_check_audio, settings=settings), audible), len(audible), "validate")
    infos = []
    for utterance, result in zip(audible, results, strict=True):
        if isinstance(result, str):
            problems.append(f"{tables.place(tables.source, utterance.id)}: {result}")
        else:
            infos.append(result)
    if lexicon:
        _note_missing_words(tables, lexicon)
    for problem in problems:
        log.error("%s", problem)
    if problems:
        raise MlsegError(f"{data}: {len(problems)} problem{'s' * (len(problems) > 1)}; the first is {problems[0]}")
    facts = [f"{len(utterances)} utterances", f"{len({utterance.speaker for utterance in utterances})} speakers"]
    if infos:
        rates = " and ".join(map(str, sorted({info.rate for info in infos})))
        facts.append(f"{sum(info.seconds for info in infos) / 60:.1f} minutes at {rates} Hz")
    words = sum(len(utterance.words or ()) for utterance in utterances)
    facts.append(f"{words} words" if "text" in tables.rows else "no transcripts")
    return f"{data}: no problems; {', '.join(facts)}"
