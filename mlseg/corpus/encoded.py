"""A corpus with the vectors of a pretrained encoder beside its cepstra, in the archive `encoded`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from mlseg.corpus.corpus import Corpus, Item
from mlseg.features.audio import AudioSettings, audio_blocks
from mlseg.features.encoder import RATE, STEP, ZERO, Encoder
from mlseg.features.vectors import FRAMES_A_VECTOR, EncoderName, Vectors
from mlseg.formats.archive import ArchiveWriter, Entry, read_index, read_shape
from mlseg.formats.datadir import Utterance
from mlseg.formats.stamp import check_fresh
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import progress
from mlseg.runtime.settings import load_settings
from mlseg.runtime.workers import Workers

_BATCH = 4
_SLACK_FRAMES = 8  # by which networks that frame their audio differently may disagree on its length


def _encode_batch(encoder: Encoder, audio: AudioSettings, batch: Sequence[Utterance]) -> list[Array | str]:
    results: list[Array | str] = []
    for utterance in batch:
        try:
            codes = encoder.encode(audio_blocks(utterance, RATE, channel=audio.channel, allow_pipes=audio.allow_pipes))
            results.append(codes if len(codes) else f"{utterance.audio}: holds no samples")
        except MlsegError as error:
            results.append(str(error))
    return results


def encode_all(
    encoder: Encoder, utterances: Sequence[Utterance], audio: AudioSettings, workers: Workers
) -> Iterator[Array | str]:
    """Each utterance's codes, or why it has none."""
    batches = (utterances[at : at + _BATCH] for at in range(0, len(utterances), _BATCH))
    results = chain.from_iterable(workers.map(partial(_encode_batch, encoder, audio), batches))
    return progress(results, len(utterances), "encoding")


def write_codes(archive: ArchiveWriter, key: str, codes: Array) -> None:
    archive.write_codes(key, codes, -ZERO * STEP, STEP)


def keep_codes(all_codes: Iterable[Array | str], scratch: Path) -> list[Vectors]:
    """Write codes to an archive in the folder `scratch`, so that memory does not grow with them."""
    with Output(scratch, "encode", None) as output, ArchiveWriter(output, "encoded") as archive:
        for number, codes in enumerate(all_codes):
            if isinstance(codes, str):
                raise MlsegError(codes)
            write_codes(archive, f"{number:09}", codes)
    return [Vectors(entry, *read_shape(entry)) for entry in read_index(scratch / "encoded.scp").values()]


def with_encoded_audio(
    corpus: Corpus, encoder: Encoder, audio: AudioSettings, scratch: Path, workers: Workers
) -> Corpus:
    """With vectors that are computed now, from audio that has already given the cepstra."""
    if not corpus.items:
        return corpus
    vectors = keep_codes(encode_all(encoder, [item.utterance for item in corpus.items], audio, workers), scratch)
    return replace(corpus, items=[item._replace(vectors=own) for item, own in zip(corpus.items, vectors, strict=True)])


def encoder_of(folder: Path) -> EncoderName:
    """The encoder whose vectors a data directory has. Raises if it has none, or if they are stale."""
    return load_settings(EncoderName, folder / "encode.yaml") if check_fresh(folder, "encode") else EncoderName()


def _stored_vectors(item: Item, entry: Entry | None, scp: Path) -> Vectors:
    if entry is None:
        raise MlsegError(f"{scp}: lacks {item.id}, which has cepstra; run `mlseg encode {scp.parent}`")
    if len(shape := read_shape(entry)) != 2 or not all(shape):
        raise MlsegError(f"{entry.path}: expected a matrix with a row for each frame of {item.id}")
    frames_a_row = min((FRAMES_A_VECTOR, 1), key=lambda frames: abs(frames * shape[0] - item.frames))
    if abs(frames_a_row * shape[0] - item.frames) > _SLACK_FRAMES:
        raise MlsegError(
            f"{entry.path}: {item.id} has {shape[0]} rows for {item.frames} frames of cepstra; "
            "expected 50 or 100 rows a second"
        )
    return Vectors(entry, shape[0], shape[1], frames_a_row)


def with_stored_vectors(corpus: Corpus) -> Corpus:
    """With the vectors in the corpus's own folder."""
    index = read_index(scp := corpus.folder / "encoded.scp")
    vectors = [_stored_vectors(item, index.get(item.id), scp) for item in corpus.items]
    if len(sizes := sorted({own.dimension for own in vectors})) > 1:
        raise MlsegError(f"{scp}: some of its matrices have {sizes[0]} columns, and others {sizes[-1]}")
    return replace(corpus, items=[item._replace(vectors=own) for item, own in zip(corpus.items, vectors, strict=True)])
