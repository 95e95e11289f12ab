"""The sample rate that suits a corpus, and warnings for audio with less bandwidth than the features expect."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mlseg.features.cepstra import MAX_DEFAULT_RATE, MfccSettings, band_transform
from mlseg.formats.datadir import Utterance
from mlseg.formats.sound import open_sound
from mlseg.formats.streams import is_command
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log
from mlseg.runtime.workers import Workers

if TYPE_CHECKING:  # importing it would load numba, which `mlseg mfcc` does without
    from mlseg.corpus.corpus import Corpus

STRAY_SHARE = 0.05
_MISSING_DB = 30
_MIN_RATE = 4000
_COMMANDS_TRIED = 20


def _rates(paths: Sequence[str], allow_pipes: bool) -> dict[str, int]:
    rates = {}
    for audio in paths:
        try:
            with open_sound(audio, allow_pipes) as sound:
                rates[audio] = sound.rate
        except MlsegError:
            continue  # reported when its turn comes to be read
    return rates


def native_rates(utterances: Sequence[Utterance], allow_pipes: bool, workers: Workers) -> dict[str, int]:
    """The rate of each readable audio file, and of a sample of the commands, which are costly to run twice."""
    sources = dict.fromkeys(utterance.audio for utterance in utterances)
    commands = [audio for audio in sources if is_command(audio)]
    paths = [audio for audio in sources if not is_command(audio)] + commands[:: 1 + len(commands) // _COMMANDS_TRIED]
    batches = (paths[start : start + 256] for start in range(0, len(paths), 256))
    found = workers.map(partial(_rates, allow_pipes=allow_pipes), batches)
    return {audio: rate for rates in found for audio, rate in rates.items()}


def choose_rate(rates: dict[str, int]) -> int:
    """The lowest rate, a few strays aside, up to 16 kHz; rounded down so that frames are exactly 10 ms apart."""
    ordered = sorted(rates.values()) or [MAX_DEFAULT_RATE]
    rate = max(_MIN_RATE, min(MAX_DEFAULT_RATE, ordered[int(STRAY_SHARE * len(ordered))]) // 100 * 100)
    if wider := sum(min(native, MAX_DEFAULT_RATE) >= rate + 100 for native in ordered):
        log.warning(
            "sample rate %d Hz, to suit files such as %s; %d of the %d have more, which --sample-rate would keep",
            *(rate, min(rates, key=rates.__getitem__), wider, len(rates)),
        )
    else:
        log.info("sample rate %d Hz", rate)
    return rate


def warn_if_narrow(rates: dict[str, int], settings: MfccSettings) -> None:
    """Say so if some of the audio does not reach the top of the mel filters."""
    if narrow := [audio for audio, rate in rates.items() if rate / 2 < settings.upper_edge]:
        log.warning(
            "%d of %d recordings have less bandwidth than these features, which reach %g Hz: %s is sampled at %d Hz. "
            "Expect many errors on them, unless the model is trained with --sample-rate %d",
            *(len(narrow), len(rates), settings.upper_edge, narrow[0], rates[narrow[0]], rates[narrow[0]] // 100 * 100),
        )


def warn_if_muffled(corpus: Corpus, typical: NDArray[Any]) -> None:
    """Say so if a speaker's top bands are far weaker than in `typical`, a model's mean cepstra.

    This finds narrow-band audio that was saved at a higher rate, which no header shows.
    """
    if corpus.settings is None or corpus.dimension != len(typical):
        return
    to_bands = band_transform(corpus.settings)[1:].T * 10 / np.log(10)
    bands, muffled = len(to_bands), []
    for first, *_ in corpus.by_speaker():
        stats = first.speaker.cepstra
        excess = to_bands @ (stats.total / np.maximum(stats.weight, 1) - typical)[1:]
        if excess[: 2 * bands // 3].mean() - excess[-max(1, bands // 8) :].mean() > _MISSING_DB:
            muffled.append(first.utterance.audio or first.id)
    if muffled:
        log.warning(
            "%s seems to have less bandwidth than the model was trained on, as telephone speech does (%d such voices "
            "in all). Expect many errors, unless the model is trained with a lower --sample-rate",
            *(muffled[0], len(muffled)),
        )
