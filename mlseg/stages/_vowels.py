from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from mlseg.alignment.collection import Gathering, writing_as_align
from mlseg.alignment.learning import Corrected
from mlseg.alignment.marked import aligned_pairs, read_marks
from mlseg.alignment.measuring import measure_recordings
from mlseg.alignment.sources import Dictionary
from mlseg.alignment.vowel_table import TableSettings
from mlseg.features.audio import AudioSettings
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.settings import Settings, load_settings
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.stages._align import align

# Every setting of `align` and of the table. The TextGrids are what is measured, so they cannot be switched off.
_FIELDS = [
    field for kind in (align.settings, TableSettings) for field in structs.fields(kind) if field.name != "textgrids"
]
VowelSettings: Any = msgspec.defstruct(
    "VowelSettings", [(field.name, field.type, field.default) for field in _FIELDS], bases=(Settings,), frozen=True
)


def _part(settings: Settings, kind: type[Settings]) -> Any:
    own = {name: value for name, value in structs.asdict(settings).items() if name in kind.__struct_fields__}
    return load_settings(kind, **own)


@stage(source="data", writes="out", always_runs=True)
def vowels(
    data: Path,
    model: Path,
    out: Path,
    *,
    lexicon: Dictionary = None,
    learn_from: Corrected = None,
    settings: VowelSettings,
    workers: Workers,
) -> None:
    """Align DATA into the folder OUT as `align` does, and measure its vowels into OUT/vowels.csv as `measure` does.

    A TextGrid or ELAN file that you have corrected in OUT is kept, and is the one measured. Failing that, so is a
    TextGrid with a tier of phones beside the recording. The rows of other inputs that were measured into OUT are kept.

    Example:
      mlseg vowels recordings english aligned
      mlseg vowels data/all work/final measured --points 25,75 --phones a,e,i,o,u
    """
    if out.suffix.lower() == ".csv":
        raise MlsegError(f"{out}: OUT is a folder, in which vowels.csv is written")
    tally, wanted = Tally("vowels"), _part(settings, TableSettings)
    with Output(out, "vowels", structs.replace(settings, allow_pipes=False), additive=True) as output:
        output.supersede("vowels.csv")
        output.path("vowels.csv")
        with writing_as_align():
            align.function(
                data,
                model,
                out,
                lexicon=lexicon,
                learn_from=learn_from,
                settings=_part(settings, align.settings),
                workers=workers,
            )
        pairs = aligned_pairs(output.folder, data)
        if own := [pair.grid for pair in pairs if pair.corrects]:
            log.info("measuring your own marks for %d of %d recordings, such as %s", len(own), len(pairs), own[0])
        gathering = Gathering(output, "vowels", [utterance for pair in pairs for utterance in pair.utterances])
        table = measure_recordings(read_marks(pairs, tally), wanted, _part(settings, AudioSettings), workers, tally)
        tally.finish(output)
        gathering.write_table("vowels.csv", *table)
    log.info("vowels: %d tokens in %s", len(table.rows), out / "vowels.csv")
