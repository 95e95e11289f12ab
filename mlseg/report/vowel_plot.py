"""The vowel plot of a table of tokens: F1 against F2, with a panel for each speaker."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from mlseg.report.figures import Picture, shown
from mlseg.report.plot_settings import PlotSettings
from mlseg.report.vowel_tokens import Tokens
from mlseg.runtime.jit import Array

# Dark enough for text on white. Colour only tells neighbours apart, since every vowel has its label.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#882255", "#b8860b", "#332288", "#cc3377", "#117733"),
    *("#8c564b", "#0099bb", "#cc3311", "#7b52ab", "#77801a", "#444444", "#e07b00", "#aa4499"),
)
_UNITS = {"hz": "Hz", "bark": "Bark", "lobanov": "Lobanov", "nearey": "Nearey"}
_FEWEST_FOR_ELLIPSE = 4  # three points in a plane always lie on their own ellipse, which then says nothing
_MOST_VECTOR_DOTS = 10_000  # more are drawn as an image, so that an SVG or PDF stays small
_STRAY_PERCENT = 0.1  # this share of tokens on each side may fall outside the axes
_LABEL_CHARACTERS = 12
_ASPECT = 0.85
_MARGIN, _GAP = 0.12, 0.14  # inches
_AXIS_MARGINS = np.array([0.72, 0.52])  # at the right and the top


class _Summary(NamedTuple):
    """One vowel in one panel. Coordinates are F2 and then F1, as they are drawn."""

    vowel: int
    mean: Array
    covariance: Array | None  # scaled so that the ellipse is at a Mahalanobis distance of 1
    path: Array  # (points, 2)


def _summarise(tokens: Tokens, rows: Array, settings: PlotSettings) -> Iterator[_Summary]:
    """Outliers are left out, unless a vowel has nothing else."""
    for vowel in np.unique(tokens.vowel[rows]).tolist():
        own = rows[tokens.vowel[rows] == vowel]
        own = own if tokens.is_outlier[own].all() else own[~tokens.is_outlier[own]]
        values, covariance = tokens.values[own, ::-1], None
        if settings.ellipses and len(own) >= _FEWEST_FOR_ELLIPSE:
            covariance = -2 * math.log1p(-settings.level) * np.cov(values.T)  # the chi-squared quantile, for 2 degrees
        # Tokens' movements are averaged, not their places, so that the path does not jump where some have a gap.
        moves = tokens.tracks[own, :, ::-1] - values[:, None]
        counts = (~np.isnan(moves)).sum(axis=0)
        path = values.mean(axis=0) + np.nansum(moves, axis=0) / counts.clip(1)
        yield _Summary(vowel, values.mean(axis=0), covariance, path[counts.all(axis=1)])


def _limits(tokens: Tokens, summaries: Sequence[_Summary], with_tokens: bool) -> Array:
    """The highest and then the lowest F2 and F1, which all panels share."""
    reach = [np.zeros(2) if each.covariance is None else np.sqrt(each.covariance.diagonal()) for each in summaries]
    points = [each.mean + np.outer((-1, 1), own) for each, own in zip(summaries, reach, strict=True)]
    points += [each.path for each in summaries]
    if with_tokens and not tokens.is_outlier.all():
        shares = _STRAY_PERCENT, 100 - _STRAY_PERCENT
        points.append(np.percentile(tokens.values[~tokens.is_outlier, ::-1], shares, axis=0, method="nearest"))
    high, low = np.vstack(points).max(axis=0), np.vstack(points).min(axis=0)
    margin = np.maximum(0.07 * (high - low), np.maximum(0.15 * abs(high) - (high - low), 0.01))
    return np.array([high + margin, low - margin])


def _ticks(low: float, high: float, most: int) -> list[float]:
    """None is so near an end that its number would reach the next panel."""
    margin, values = 0.04 * (high - low), MaxNLocator(most, steps=(1, 2, 5, 10)).tick_values(low, high)
    return [value for value in values if low + margin < value < high - margin]


def _spread_out(centres: Array, sizes: Array, low: Array, high: Array) -> Array:
    """Move boxes of these sizes, each pair along the shorter way, until they are apart and within the bounds."""
    places = centres + 1e-6 * np.arange(len(centres))[:, None]
    clearance = (sizes[:, None] + sizes) / 2 * ~np.eye(len(centres), dtype=bool)[..., None]
    for _ in range(60):
        places = places.clip(low + sizes / 2, high - sizes / 2)
        apart = places[:, None] - places
        depth = (clearance - abs(apart)).clip(0)
        pushes = 0.55 * np.sign(apart) * depth * (depth.argmin(axis=2)[..., None] == (0, 1))
        if not pushes.any():
            break
        places += pushes.sum(axis=1)
    return places.clip(low + sizes / 2, high - sizes / 2)


def _draw_tokens(axes: Axes, tokens: Tokens, rows: Array, width: float) -> None:
    """Dots get smaller and paler as they get more crowded."""
    room = min(1.0, 100 * width / len(rows))
    rasterized = len(tokens.vowel) > _MOST_VECTOR_DOTS
    for is_outlier, marker in ((False, "o"), (True, "x")):
        if len(own := rows[tokens.is_outlier[rows] == is_outlier]):
            axes.scatter(
                tokens.values[own, 1],
                tokens.values[own, 0],
                s=(3 + 1.6 * width) * room**0.4 * (1 + is_outlier),
                c=np.array(_COLOURS)[tokens.vowel[own] % len(_COLOURS)],
                marker=marker,
                alpha=0.4 * room**0.25,
                linewidths=0.7 * is_outlier,
                rasterized=rasterized,
            )


def _draw_summary(axes: Axes, summary: _Summary, per_point: Array, weight: float, is_faint: bool) -> None:
    colour = _COLOURS[summary.vowel % len(_COLOURS)]
    if summary.covariance is not None:
        variances, directions = np.linalg.eigh(summary.covariance)
        angle = math.degrees(math.atan2(directions[1, 0], directions[0, 0]))
        fill, edge = (0.02, 0.3) if is_faint else (0.045, 0.85)
        ellipse = Ellipse(tuple(summary.mean), *2 * np.sqrt(variances.clip(0)), angle=angle, linewidth=0.9 * weight)
        ellipse.set(facecolor=(colour, fill), edgecolor=(colour, edge), zorder=2)
        axes.add_artist(ellipse)
    if len(summary.path) > 1:
        axes.plot(*summary.path.T, color=colour, linewidth=1.6 * weight, solid_capstyle="round", zorder=3)
        # The head points along as much of the path as it covers, since the last step alone may be mere jitter.
        end = summary.path[-1]
        uncovered = summary.path[np.hypot(*((summary.path - end) / per_point).T) > 5 * weight]
        before = uncovered[-1] if len(uncovered) else summary.path[0]
        head = FancyArrowPatch(before, end, arrowstyle="-|>", shrinkA=0, shrinkB=0, mutation_scale=13 * weight)
        head.set(color=colour, linewidth=0.8 * weight, zorder=3)
        axes.add_artist(head)


def _draw_labels(axes: Axes, summaries: Sequence[_Summary], names: list[str], per_point: Array, size: float) -> None:
    """A label is at its mean, or at the start of its path. One that had to make room has a line back to there."""
    texts = [shown(names[each.vowel], _LABEL_CHARACTERS) for each in summaries]
    sizes = size * np.array([(0.15 + 0.76 * len(text), 0.95) for text in texts])
    anchors = np.array([each.path[0] if len(each.path) > 1 else each.mean for each in summaries]) / per_point
    wanted = anchors.copy()
    for at, each in enumerate(summaries):
        if len(each.path) > 1:  # step back from the path, so as not to hide it
            away = (each.path[0] - each.path[len(each.path) // 2]) / per_point / sizes[at]
            wanted[at] += 0.6 * sizes[at] * away / max(abs(away).max(), 1e-9)
    high, low = np.array([axes.get_xlim(), axes.get_ylim()]).T / per_point
    places = _spread_out(wanted, sizes, low, high)
    is_moved = (abs(places - anchors) > 0.7 * sizes).any(axis=1)
    for each, text, place, anchor, moved in zip(summaries, texts, places, anchors, is_moved, strict=True):
        colour = _COLOURS[each.vowel % len(_COLOURS)]
        if moved:
            line = (np.array([anchor, place]) * per_point).T
            axes.plot(*line, "o-", color=colour, linewidth=0.6, markersize=size / 4, markevery=[0], zorder=4)
        style: dict[str, Any] = {"ha": "center", "va": "center", "size": size, "weight": "bold", "zorder": 5}
        halo = [withStroke(linewidth=size / 4, foreground="white")]
        x, y = place * per_point
        # The halo is apart from the label, since text with an effect is saved as outlines.
        axes.text(x, y, text, color="white", path_effects=halo, **style)
        axes.text(x, y, text, color=colour, **style)


def vowel_plot(tokens: Tokens, settings: PlotSettings) -> Figure:
    """The axes are reversed and lie along the top and the right, so that the plot faces as the IPA chart does."""
    count = len(tokens.panel_names)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows, width = math.ceil(count / columns), {1: 5.6, 2: 4.0, 3: 3.2}.get(columns, 2.6)
    height, weight = _ASPECT * width, (width / 4) ** 0.5
    size = np.array([columns * (width + _GAP), rows * (height + _GAP)]) - _GAP + _MARGIN + _AXIS_MARGINS
    figure = Picture(figsize=tuple(size))  # with fixed margins, since a layout engine is slow with many panels
    members = [np.flatnonzero(tokens.panel == panel) for panel in range(count)]
    summaries = [list(_summarise(tokens, own, settings)) for own in members]
    limits = _limits(tokens, [each for own in summaries for each in own], settings.tokens)
    per_point = (limits[0] - limits[1]) / (72 * np.array([width, height]))
    ticks = [_ticks(low, high, round(width) + more) for (high, low), more in zip(limits.T, (3, 4), strict=True)]
    for panel, name in enumerate(tokens.panel_names):
        row, column = divmod(panel, columns)
        corner = _MARGIN + np.array([column * (width + _GAP), (rows - 1 - row) * (height + _GAP)])
        axes = figure.add_axes((*corner / size, *(width, height) / size), autoscale_on=False, axisbelow=True)
        is_top, is_right = row == 0, column == columns - 1 or panel == count - 1
        axes.set(xticks=ticks[0], yticks=ticks[1])
        axes.set(xlim=limits[:, 0], ylim=limits[:, 1])
        axes.tick_params(bottom=False, left=False, labelbottom=False, labelleft=False, labelsize=9, length=3)
        axes.tick_params(top=is_top, labeltop=is_top, right=is_right, labelright=is_right)
        axes.xaxis.set(label_position="top", label_text=f"F2 ({_UNITS[settings.scale]})" * is_top)
        axes.yaxis.set(label_position="right", label_text=f"F1 ({_UNITS[settings.scale]})" * is_right)
        axes.spines[:].set(visible=True, color="#555555", linewidth=0.6)
        axes.grid(color="#ececec", linewidth=0.6)
        title = shown(name, round(9 * width))
        axes.text(0.025, 0.025, title, transform=axes.transAxes, va="bottom", size=11 * weight, zorder=6)
        if settings.tokens:
            _draw_tokens(axes, tokens, members[panel], width)
        for summary in summaries[panel]:
            _draw_summary(axes, summary, per_point, weight, settings.trajectories)
        _draw_labels(axes, summaries[panel], tokens.vowel_names, per_point, 10.5 * weight)
    return figure
