from pathlib import Path
from typing import Annotated

from mlseg.formats.datadir import read_speakers, read_transcripts
from mlseg.formats.results import record_result
from mlseg.language.scoring import Score, compare, read_hypotheses, score_transcripts
from mlseg.report.errors import write_details
from mlseg.report.work import result_row
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage


class ScoreSettings(Settings, frozen=True):
    fold: Annotated[bool, about("Ignore case, Unicode composition, sentence punctuation and silence markers.")] = True


@stage(source="hyp", writes=("details", "results"))
def score(
    ref: Path,
    hyp: Path,
    *,
    utt2spk: Annotated[Path | None, "Speakers, for a rate each.  [default: utt2spk beside REF]"] = None,
    against: Annotated[Path | None, "Another system's hypotheses, for a paired significance test."] = None,
    details: Annotated[Path | None, "Folder for aligned errors, full tables and score.json."] = None,
    results: Annotated[Path | None, "A results.tsv in which to add or replace the row of --system."] = None,
    system: Annotated[str, "Name of the row in --results."] = "",
    parameters: Annotated[int, "The system's size, for --results."] = 0,
    seconds: Annotated[float, "The time it took, for --results."] = 0,
    settings: ScoreSettings,
) -> Score:
    """Score the hypotheses HYP against the references REF. Both have `ID WORD WORD ...` lines.

    Prints the word error rate as Kaldi does, then the character error rate, a bootstrap interval, each speaker's rate
    and the commonest errors. An utterance that HYP lacks counts as deleted.

    Example:
      mlseg score data/test/text decode/hyp.txt --details decode/score
      mlseg score data/test/text new/hyp.txt --against old/hyp.txt
    """
    if bool(results) != bool(system):
        raise MlsegError("--results and --system go together")
    refs = read_transcripts(ref)
    if not refs:
        raise MlsegError(f"{ref}: there are no utterances; expected `ID WORD WORD ...` lines")
    beside = ref.with_name("utt2spk")
    speakers = read_speakers(utt2spk or beside) if utt2spk or beside.is_file() else {}
    result = score_transcripts(refs, read_hypotheses(hyp, refs), speakers, settings.fold)
    if against:
        result.against = compare(result, score_transcripts(refs, read_hypotheses(against, refs), {}, settings.fold))
    if details:
        with Output(details, "score", settings) as output:
            write_details(output, result)
    if results:
        record_result(results, result_row(system, result, parameters, seconds))
    return result
