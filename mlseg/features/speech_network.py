"""The network of the voice activity detector: dilated convolutions over the level and shape of the spectrum.

Its inputs do not depend on the recording's gain, and mean the same at any MFCC settings. It takes a step every four
frames, and hears 2.6 s on each side. tools/train_speech_detector makes its weights.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlseg.features.cepstra import MfccSettings, band_transform, mel_filters
from mlseg.runtime.jit import Array, bare_kernel, inlined
from mlseg.runtime.lanes import LANES, aligned, broadcast, load, maximum, splat, store

WEIGHTS = Path(__file__).parent / "weights" / "speech.npz"
STEP = 4  # frames
DILATIONS = (1, 2, 4, 8, 16, 32, 1)  # steps
GRID = np.array([130, 270, 430, 620, 850, 1120, 1450, 1850, 2300, 2850, 3500, 4600, 6200])  # Hz
INPUTS = len(GRID) + 2
WIDTH = 3 * LANES  # of every layer
SPOKEN, NEAR = range(2)  # the outputs: whether a frame is in a word; and whether it is in one, or in a pause beside one
_PEAK_REACH = 8  # steps
_CONTEXT = STEP * (sum(DILATIONS) + _PEAK_REACH + 1)  # frames on each side that can affect an output
_BLOCK = 8192  # frames at once, so that memory does not grow with the recording
_RANGE = 14.0  # in log energy (60 dB): a frame further below the nearest peak, such as digital silence, is held there


def frame_levels(cepstra: Array, settings: MfccSettings) -> Array:
    """Each frame's log energy, up to a constant."""
    return cepstra[:, 0] / level_unit(settings)


def level_unit(settings: MfccSettings) -> float:
    """How much the zeroth cepstrum rises when the log energy rises by one."""
    return 1.0 if settings.use_energy else settings.num_mel_bins**0.5


def window_maxima(values: Array, width: int) -> Array:
    """The largest of every `width` consecutive values."""
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        values, covered = np.maximum(values[:-shift], values[shift:]), covered + shift
    return values


@cache
def _to_shape(settings: MfccSettings) -> Array:
    """From cepstra to the log spectrum on GRID, less its mean. Beyond the filters, the outermost is held."""
    frequencies = np.linspace(0, settings.rate / 2, 2048)
    filters = mel_filters(settings, frequencies)
    centres = filters @ frequencies / filters.sum(1)
    shape = np.array([np.interp(GRID, centres, bands) for bands in band_transform(settings)])
    return (0.5 * (shape - shape[:, :-2].mean(1, keepdims=True))).astype(np.float32)


def network_inputs(cepstra: Array, settings: MfccSettings) -> Array:
    """(steps, STEP x INPUTS): each frame's shape, its level below the nearest peak, and its change of level."""
    steps = -(-len(cepstra) // STEP)
    cepstra = cepstra.take(np.arange(steps * STEP), axis=0, mode="clip").astype(np.float32, copy=False)
    level, reach = frame_levels(cepstra, settings), _PEAK_REACH * STEP
    peaks = window_maxima(level.take(np.arange(-reach, len(level) + reach), mode="clip"), 2 * reach + 1)
    level = np.maximum(level, peaks - _RANGE)
    inputs = np.zeros((len(level), INPUTS), np.float32)
    inputs[:, :-2] = cepstra @ _to_shape(settings)
    inputs[:, -2] = 0.4 * (level - peaks) + 1
    inputs[1:, -1] = 3 * np.tanh(0.5 * (level[1:] - level[:-1]))
    return inputs.reshape(steps, -1)


class SpeechNetwork(NamedTuple):
    first: Array  # (STEP x INPUTS, WIDTH)
    taps: Array  # (layers, 3, WIDTH, WIDTH): weights on the earlier step, this one and the later one
    biases: Array  # (1 + layers, WIDTH)
    last: Array  # (WIDTH + 1, STEP x 2), with the biases as its last row

    def activations(self, inputs: Array, interleaved: int = 1) -> Array:
        """The first layer, then the sum after each residual layer. The rows may take turns among several sounds."""
        layers = np.empty((len(self.biases), len(inputs), WIDTH), np.float32)
        _activate(self, inputs, interleaved, layers)
        return layers

    def outputs(self, top: Array) -> Array:
        return top @ self.last[:-1] + self.last[-1]


@inlined
def _row(array: Array, row: int) -> Any:
    at = row * WIDTH
    return load(array, at), load(array, at + LANES), load(array, at + 2 * LANES)


@inlined
def _add_products(sums: Any, values: Array, step: int, weights: Array) -> Any:
    """`sums` plus `values[step] @ weights`, in three vectors that stay in registers."""
    a, b, c = sums
    for i in range(len(weights)):
        value, (first, second, third) = broadcast(values, step * len(weights) + i), _row(weights, i)
        a, b, c = a + value * first, b + value * second, c + value * third
    return a, b, c


@bare_kernel
def _activate(network: SpeechNetwork, inputs: Array, interleaved: int, layers: Array) -> None:
    for step in range(len(inputs)):
        sums = _add_products(_row(network.biases, 0), inputs, step, network.first)
        for part in range(len(sums)):
            store(layers, step * WIDTH + part * LANES, maximum(sums[part], splat(0.0)))
    for number in range(len(DILATIONS)):
        before, after = layers[number], layers[number + 1]
        for step in range(len(inputs)):
            sums = _row(network.biases, number + 1)
            for tap in range(3):
                heard = step + (tap - 1) * DILATIONS[number] * interleaved
                if 0 <= heard < len(inputs):
                    sums = _add_products(sums, before, heard, network.taps[number, tap])
            for part in range(len(sums)):
                at = step * WIDTH + part * LANES
                store(after, at, load(before, at) + maximum(sums[part], splat(0.0)))


@cache
def _shipped() -> SpeechNetwork:
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        parts = (arrays[name] for name in SpeechNetwork._fields)
        return SpeechNetwork(*(np.positive(part, out=aligned(part.shape)) for part in parts))


def speech_odds(cepstra: Array, settings: MfccSettings) -> Array:
    """(frames, 2): the log-odds of SPOKEN and of NEAR."""
    network, odds = _shipped(), np.empty((len(cepstra), 2), np.float32)
    for begin in range(0, len(cepstra), _BLOCK):
        before, own = min(begin, _CONTEXT), odds[begin : begin + _BLOCK]
        inputs = network_inputs(cepstra[begin - before : begin + _BLOCK + _CONTEXT], settings)
        own[:] = network.outputs(network.activations(inputs)[-1]).reshape(-1, 2)[before : before + len(own)]
    return odds
