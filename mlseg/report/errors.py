"""A score's aligned errors and tables, as files."""

import msgspec

from mlseg.formats.table import write_table
from mlseg.language.scoring import Score
from mlseg.runtime.output import Output


def write_details(output: Output, result: Score) -> None:
    output.path("score.json").write_bytes(msgspec.json.encode(result) + b"\n")
    output.write_text("score.txt", f"{result}\n")
    worst_first = sorted(result.utterances, key=lambda utterance: -utterance.errors)
    output.write_text("aligned.txt", "\n".join(map(str, worst_first)))
    speakers = [(name, round(rate.percent, 2), rate.errors, rate.total) for name, rate in result.speakers.items()]
    write_table(output.path("speakers.csv"), ("speaker", "wer", "errors", "words"), speakers)
    write_table(output.path("confusions.csv"), ("ref", "hyp", "times"), result.confusions)
