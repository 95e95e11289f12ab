"""What a model folder keeps besides the model: the alignments and speaker transforms of its training data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mlseg.corpus.corpus import Corpus, Item
from mlseg.formats.archive import ArchiveWriter, read_archive, read_index
from mlseg.model.alignment import read_alignments
from mlseg.model.fmllr import write_transforms
from mlseg.model.model import MODEL_FILE, Model, write_model
from mlseg.model.validation import check_alignments, check_transform
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings, dump_settings
from mlseg.runtime.text import read_text

_STAMP = "ali.stamp"


def keep_alignments(corpus: Corpus, alignments: Iterable[tuple[str, Array]], scratch: Path) -> Corpus:
    """The corpus with these alignments in place of its own, held on disk so that memory does not grow with it."""
    with Output(scratch, "alignments", Settings()) as output, ArchiveWriter(output, "ali") as archive:
        for key, alignment in alignments:
            archive.write(key, alignment.ravel())
    return corpus.with_alignments(read_index(scratch / "ali.scp"))


def only_aligned(corpus: Corpus) -> Corpus:
    return replace(corpus, items=[item for item in corpus.items if item.alignment])


def stored_alignments(corpus: Corpus) -> Iterator[tuple[Item, Array]]:
    for shard in only_aligned(corpus).shards():
        yield from zip(shard, read_alignments(shard), strict=True)


def save_model(output: Output, model: Model, corpus: Corpus | None = None) -> None:
    """`corpus` is the training data, aligned to this model's states."""
    write_model(output.path(MODEL_FILE), model)
    if model.features is not None:
        output.write_text("mfcc.yaml", dump_settings(model.features))
    if corpus is None:
        return
    with ArchiveWriter(output, "ali") as archive:
        for item, alignment in stored_alignments(corpus):
            archive.write(item.id, alignment.ravel())
    write_transforms(output, corpus)
    output.write_text(_STAMP, "".join(f"{stamp}\n" for stamp in [model.tree_stamp, *sorted(corpus.stamps())]))


def restore(folder: Path, model: Model, corpus: Corpus) -> Corpus | None:
    """The corpus with the alignments and transforms in a model's folder; None unless it has them for every speaker."""
    stamps, transforms = folder / _STAMP, folder / "transforms.ark"
    needed = [stamps, folder / "ali.ark", folder / "ali.scp"] + [transforms] * (model.unadapted is not None)
    if not all(path.is_file() for path in needed):
        return None
    if not corpus.stamps() | {model.tree_stamp} <= set(read_text(stamps).split()):
        return None
    return with_stored_alignments(folder, model, corpus)


def with_stored_alignments(folder: Path, model: Model, corpus: Corpus) -> Corpus:
    """The corpus with the alignments and any transforms in `folder`, once they are seen to fit the model."""
    corpus, path = corpus.with_alignments(read_index(folder / "ali.scp")), folder / "transforms.ark"
    transforms = dict(read_archive(path)) if path.exists() else {}
    try:
        for shard in only_aligned(corpus).shards():
            check_alignments(read_alignments(shard), model.tree, model.settings, len(model.label_counts) // 2)
        for transform in transforms.values():
            check_transform(transform, model.frontend)
    except ValueError as error:
        raise MlsegError(f"{folder}: its ali.ark or transforms.ark is damaged or another model's ({error})") from None
    return corpus.with_transforms(transforms)
