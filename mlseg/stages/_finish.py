import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from mlseg.formats.datadir import read_speakers, read_transcripts
from mlseg.formats.results import check_system, row_line, table_text
from mlseg.language.scoring import read_hypotheses, score_transcripts
from mlseg.report.errors import write_details
from mlseg.report.systems import parameters_of, seconds_taken, write_final
from mlseg.report.work import result_row
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.stage import stage
from mlseg.runtime.text import read_text


@stage(source="work", writes="work", always_runs=True)
def finish(
    work: Path,
    ref: Path,
    *systems: str,
    folds: Annotated[tuple[str, ...], "Pool the output of these folders in WORK/folds; final/ is the last one's."] = (),
) -> str:
    """Score the SYSTEMS of a recipe's folder WORK against the transcripts REF, and print the table.

    A system is a folder in WORK/exp with its model in tuned/ and its test output in decode/. WORK gets results.tsv
    and scores/, and the last system's hyp.txt and final/.

    Example:
      mlseg finish work work/data/test/text hmm segmental network
    """
    if not systems:
        raise MlsegError("name the systems to score, as their folders in WORK/exp are named")
    systems = tuple(reversed(dict.fromkeys(reversed(systems))))
    runs = [work / "folds" / fold for fold in folds] or [work]
    refs, beside = read_transcripts(ref), ref.with_name("utt2spk")
    if not refs:
        raise MlsegError(f"{ref}: there are no utterances; expected `ID WORD WORD ...` lines")
    speakers, seconds, lines = read_speakers(beside) if beside.is_file() else {}, seconds_taken(runs, systems), []
    with Output(work, "finish", None, additive=True) as output, ExitStack() as details:
        for system in systems:
            check_system(system, work / "results.tsv")
            if Path(system).name != system:
                raise MlsegError(f"{system}: a system is named by its folder in {work / 'exp'}, with no path")
            pooled = "".join(read_text(run / "exp" / system / "decode" / "hyp.txt") for run in runs)
            output.write_text(name := f"scores/{system}/hyp.txt", pooled)
            score = score_transcripts(refs, read_hypotheses(output.path(name), refs), speakers)
            write_details(details.enter_context(Output(work / "scores" / system, "score", None)), score)
            parameters = parameters_of(runs[-1] / "exp" / system)
            lines.append(row_line(result_row(system, score, parameters, seconds[system])))
        output.write_text("hyp.txt", pooled)
        output.write_text("results.tsv", table_text(lines))
        write_final(output, runs[-1] / "exp", systems[-1])
    log.info("For pictures and errors, run: mlseg report %s", shlex.quote(str(work)))
    return table_text(lines).rstrip()
