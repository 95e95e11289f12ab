"""Speed perturbation (Ko and others, 2015): copies of a corpus's speech, each of which counts as another speaker's."""

import io
import re
from collections.abc import Iterator, Sequence, Set
from functools import partial
from itertools import chain

import soundfile

from mlseg.features.audio import FULL_SCALE, read_audio
from mlseg.features.cepstra import MfccSettings
from mlseg.features.perturb import at_speed
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.workers import Workers

_BATCH = 16


def copy_name(name: str, speed: float) -> str:
    """Of an utterance or a speaker, as in Kaldi."""
    return f"sp{speed:g}-{name}"


def copies_among(names: Set[str]) -> set[str]:
    """The utterance ids that are another's with the prefix of a copy. A speaker may well be called `sp01`."""
    return {name for name in names if (match := re.fullmatch(r"sp[\d.]+-(.+)", name)) and match[1] in names}


def _flac(utterance: Utterance, features: MfccSettings, speeds: Sequence[float]) -> Iterator[bytes]:
    samples = read_audio(utterance, features.rate, channel=features.channel, allow_pipes=features.allow_pipes)
    samples /= FULL_SCALE
    for speed in speeds:
        file = io.BytesIO()
        soundfile.write(file, at_speed(samples, speed).clip(-1, 1), features.rate, "PCM_24", format="FLAC")
        yield file.getvalue()


def _copy_batch(features: MfccSettings, speeds: Sequence[float], batch: Sequence[Utterance]) -> list[list[bytes] | str]:
    results: list[list[bytes] | str] = []
    for utterance in batch:
        try:
            results.append(list(_flac(utterance, features, speeds)))
        except MlsegError as error:
            results.append(str(error))
    return results


def write_copies(
    output: Output, utterances: Sequence[Utterance], features: MfccSettings, speeds: Sequence[float], workers: Workers
) -> list[Utterance]:
    """Their audio goes into the output's folder audio/, at the rate of the features."""
    batches = (utterances[at : at + _BATCH] for at in range(0, len(utterances), _BATCH))
    results = chain.from_iterable(workers.map(partial(_copy_batch, features, speeds), batches))
    copies, tally = list[Utterance](), Tally("perturb")
    for original, files in zip(utterances, progress(results, len(utterances), "perturb"), strict=True):
        if isinstance(files, str):
            tally.fail(original.id, files)
            continue
        for speed, data in zip(speeds, files, strict=True):
            output.path(name := f"audio/{len(copies):06}.flac").write_bytes(data)
            key, audio = copy_name(original.id, speed), str((output.folder / name).absolute())
            copies.append(Utterance(key, copy_name(original.speaker, speed), key, audio, words=original.words))
        tally.done += 1
    tally.finish(output)
    return copies
