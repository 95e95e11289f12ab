"""A spectrogram with formant tracks and their uncertainty, over any tiers."""

import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from mlseg.features.cepstra import frame_times
from mlseg.formants import columns
from mlseg.report.figures import Picture, shown
from mlseg.report.tiers import NAME_CHARACTERS, NAME_SIZE, Tiers, draw_tiers, text_width
from mlseg.runtime.jit import Array

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7")
INTERVAL = 1.645  # standard deviations each side that hold 90%
_WINDOW_SECONDS = 0.006
_RANGE_DB = 60
_MAX_COLUMNS = 4000
_ROWS = 400


def _show(axes: Axes, magnitudes: Array, extent: tuple[float, float, float, float], ceiling: float) -> None:
    levels = 20 * np.log10(np.maximum(magnitudes / max(magnitudes.max(), 1.0), 1e-9))
    axes.imshow(levels, cmap="Greys", origin="lower", aspect="auto", extent=extent, vmin=-_RANGE_DB, vmax=5)
    axes.set(xlim=extent[:2], ylim=(0, ceiling), xlabel="Time (s)", ylabel="Frequency (Hz)")


def draw_spectrogram(axes: Axes, samples: Array, rate: int, start: float = 0.0, ceiling: float = 5500.0) -> None:
    """A wide-band spectrogram of samples whose first is at the time `start`."""
    hop = max(rate // 1000, len(samples) // _MAX_COLUMNS)
    window = round(_WINDOW_SECONDS * rate)
    frames = sliding_window_view(np.pad(np.diff(samples), (window + 1) // 2), window)[::hop]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(window), 4 * window)).T
    _show(axes, magnitudes, (start, start + len(samples) / rate, 0, rate / 2), ceiling)


def draw_reassigned(axes: Axes, samples: Array, rate: int, start: float, ceiling: float) -> None:
    """The same with each cell moved to the centre of its energy, which sharpens it in time and frequency."""
    import librosa

    window = round(_WINDOW_SECONDS * rate)
    hop = max(rate // 4000, len(samples) // (4 * _MAX_COLUMNS))
    with warnings.catch_warnings(action="ignore"):  # about cells that have no energy
        frequencies, times, magnitudes = librosa.reassigned_spectrogram(
            np.pad(np.diff(samples), window),
            sr=rate,
            n_fft=4 * window,
            win_length=window,
            hop_length=hop,
            fill_nan=True,
        )
    seconds = len(samples) / rate
    energy, *_ = np.histogram2d(
        frequencies.ravel(), times.ravel() - window / rate, weights=magnitudes.ravel() ** 2,
        bins=(_ROWS, min(_MAX_COLUMNS, 1 + round(500 * seconds))), range=((0, rate / 2), (0, seconds)),
    )  # fmt: skip
    _show(axes, np.sqrt(energy), (start, start + seconds, 0, rate / 2), ceiling)


def draw_tracks(axes: Axes, table: Array, start: float = 0.0) -> None:
    """Rows of a formant archive: solid where measured and dotted elsewhere, each within its 90% interval."""
    times = start + frame_times(len(table))
    for k, colour in enumerate(COLOURS):
        track, reach = table[:, columns.FREQUENCY][:, k], INTERVAL * table[:, columns.DEVIATION][:, k]
        measured = table[:, columns.MEASURED] > k
        band = times, track - reach, track + reach
        axes.fill_between(*band, color=colour, alpha=0.07, linewidth=0)
        axes.fill_between(*band, where=measured.tolist(), color=colour, alpha=0.25, linewidth=0)
        axes.plot(times, track, ":", color=colour, linewidth=0.7)
        axes.plot(times, np.where(measured, track, np.nan), color=colour, linewidth=1.5, label=f"F{k + 1}")
    f0 = table[:, columns.F0]
    axes.plot(times, np.where(f0 > 0, f0, np.nan), color="#e6b800", linewidth=1.2, label="F0")


def formant_figure(
    samples: Array, rate: int, table: Array, tiers: Tiers, title: str, start: float, ceiling: float, reassigned: bool
) -> Figure:
    """Lengths are in inches. The margins are fixed, since a layout engine would draw the figure twice."""
    names = max((text_width(shown(name, NAME_CHARACTERS)) for name in tiers), default=0) * NAME_SIZE / 72
    left, below, tier_height = max(0.75, names + 0.2), 0.5, 0.3 * len(tiers)
    inner = min(max(4 * len(samples) / rate, 7), 24) - 0.95
    width, height = left + inner + 0.2, 4.5 + tier_height
    figure = Picture(figsize=(width, height))
    axes = figure.add_axes((left / width, (below + tier_height) / height, inner / width, 3.65 / height))
    (draw_reassigned if reassigned else draw_spectrogram)(axes, samples, rate, start, ceiling)
    draw_tracks(axes, table, start)
    if tiers:
        under = figure.add_axes((left / width, below / height, inner / width, tier_height / height), sharex=axes)
        draw_tiers(under, axes, tiers)
    axes.set_title(shown(title, round(10 * (inner - 3.4))), loc="left", size=11)
    legend = {"ncols": 5, "frameon": False, "borderpad": 0, "columnspacing": 1, "handlelength": 1.2, "fontsize": 9}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), **legend)
    return figure
