from functools import partial
from pathlib import Path
from typing import Annotated

from mlseg.corpus.checks import Tables, check_audio, note_missing_words, table_problems
from mlseg.features.audio import AudioSettings
from mlseg.formats.datadir import read_data
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log, progress
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


@stage()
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
    results = progress(workers.map(partial(check_audio, settings=settings), audible), len(audible), "validate")
    infos = []
    for utterance, result in zip(audible, results, strict=True):
        if isinstance(result, str):
            problems.append(f"{tables.place(tables.source, utterance.id)}: {result}")
        else:
            infos.append(result)
    if lexicon:
        note_missing_words(tables, lexicon)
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
