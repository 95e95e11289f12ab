from pathlib import Path
from typing import Annotated

from mlseg.formats.datadir import read_transcripts
from mlseg.formats.turns import without_labels
from mlseg.language.sentences import new_sentences
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import whole_file
from mlseg.runtime.progress import log
from mlseg.runtime.stage import stage
from mlseg.runtime.text import read_lines


@stage(source="text", writes="out")
def sentences(
    text: Path,
    out: Path,
    *,
    more: Annotated[Path | None, "More sentences, one a line, with no ids."] = None,
    dev: Annotated[Path | None, "Held-out transcripts, which --more must not give away."] = None,
    test: Annotated[Path | None, "Test transcripts, likewise."] = None,
) -> None:
    """Write to OUT the transcripts TEXT and then the sentences of --more, for `mlseg lang` and `mlseg lm`.

    A sentence that TEXT has is not counted again. One that --dev or --test has is left out, so that a test on it is
    fair. Those three files and OUT have `ID WORD WORD ...` lines.

    Example:
      mlseg sentences data/train/text all.txt --more stories.txt --test data/test/text
    """
    lines = list(without_labels([line for _, line in read_lines(more)])) if more else []
    own, given = read_transcripts(text), [tuple(line.split()) for line in lines]
    if more and not given:
        raise MlsegError(f"{more}: it has no sentences; expected one on each line")
    held = [sentence for path in (dev, test) if path for sentence in read_transcripts(path).values()]
    added = new_sentences(given, [*own.values(), *held]) if given else []
    lines = [f"{key} {' '.join(words)}\n" for key, words in own.items()]
    prefix = "+" * (1 + max(map(len, own), default=0) * any(key.startswith("+") for key in own))  # so that ids are new
    lines += [f"{prefix}{number} {' '.join(words)}\n" for number, words in enumerate(added, 1)]
    with whole_file(out) as path:
        path.write_text("".join(lines), "utf-8", newline="\n")
    log.info("sentences: %d transcripts, and %d of %d more sentences", len(own), len(added), len(given))
