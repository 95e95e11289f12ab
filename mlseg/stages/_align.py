from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from mlseg.features.corpus import Item, read_corpus
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.ctm import ctm_line, seconds
from mlseg.formats.textgrid import Interval, write_textgrid
from mlseg.language.lexicon import SILENCE
from mlseg.model.alignment import phones_of
from mlseg.model.model import Model, read_model
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.passes import ALIGNMENT_BEAM, prepare_alignment, run_pass
from mlseg.training.store import write_transforms


class AlignSettings(Settings, frozen=True, kw_only=True):
    beam: Annotated[float, about("Search beam, in log-likelihood; widened if it loses the path.", gt=0)] = (
        ALIGNMENT_BEAM
    )
    textgrids: Annotated[bool, about("Write a TextGrid for each recording.")] = True


def _intervals(model: Model, item: Item, alignment: Array) -> Iterator[tuple[str, Interval]]:
    """Words, as the transcript spells them, and phones, with their times in the recording."""
    phones, lexicon, offset = phones_of(alignment, model.tree), model.lexicon, item.utterance.start
    tokens = (token for token in item.utterance.words or () if lexicon.lookup(token) != SILENCE)
    start = word_start = offset
    for phone, frame, entry in zip(
        phones.phone.tolist(), phones.frames.cumsum().tolist(), phones.word.tolist(), strict=True
    ):
        end = offset + seconds(frame)
        if phone != SILENCE:
            yield "phones", (start, end, lexicon.phones[phone])
        if entry > 0:
            yield "words", (word_start, end, next(tokens))
        start, word_start = end, end if entry >= 0 else word_start


@stage
def align(data: Path, model: Path, out: Path, *, settings: AlignSettings, workers: Workers) -> None:
    """Align the transcripts in DATA with their audio.

    The folder OUT gets words.ctm, phones.ctm, a TextGrid for each recording, and the segments in ali.ark.

    Example:
      mlseg align data/train exp/segmental exp/ali
    """
    tally, trained = Tally("align"), read_model(model)
    with Output(out, "align", settings) as output:
        plan, corpus = prepare_alignment(trained, read_corpus(data, workers, tally, text=True), workers, settings.beam)
        recordings: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: {"words": [], "phones": []})
        ends: dict[str, float] = defaultdict(float)
        with ArchiveWriter(output, "ali") as archive:
            for item, result in run_pass(plan, corpus, workers, "aligning"):
                if isinstance(result, str):
                    tally.fail(item.id, result)
                    continue
                archive.write(item.id, result.alignment.ravel())
                name = item.utterance.recording
                ends[name] = max(ends[name], item.utterance.start + seconds(item.frames + 1))
                for tier, interval in _intervals(trained, item, result.alignment):
                    recordings[name][tier].append(interval)
                tally.done += 1
        for tier in ("words", "phones"):
            lines = (ctm_line(name, *interval) for name in sorted(ends) for interval in sorted(recordings[name][tier]))
            output.write_text(f"{tier}.ctm", "".join(f"{line}\n" for line in lines))
        for name in ends if settings.textgrids else ():
            write_textgrid(output.path(f"textgrids/{quote(name, safe='')}.TextGrid"), ends[name], recordings[name])
        write_transforms(output, corpus)
        tally.finish(output)
