"""Pictures of a model: how it was trained, and the vowels that it learnt."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

from mlseg.corpus.corpus import Speaker
from mlseg.features.cmvn import CmvnStats
from mlseg.language.vowels import is_vowel
from mlseg.model.model import Model
from mlseg.model.tree import FIRST_SPEECH_PHONE
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

History = Sequence[Mapping[str, Any]]

_CURVES = {
    "log_likelihood": ("EM iteration", "Log-likelihood a frame"),
    "rival_frames": ("MMI iteration", "Denominator frames in a wrong phone (%)"),
    "cross_entropy": ("Stretch of network training", "Cross entropy"),
}
_MIN_FRAMES = 30
_MOST_PHONES = 30


def training_figure(histories: Mapping[str, History]) -> Figure:
    """A panel for each objective. A system that goes on from another's model shows only its own iterations."""
    curves: dict[str, dict[str, tuple[int, list[float]]]] = {}
    for key in _CURVES:
        for name, history in histories.items():
            values = [record[key] for record in history if key in record]
            earlier = [other for _, other in curves.get(key, {}).values() if other == values[: len(other)]]
            if len(values) > (shared := max(map(len, earlier), default=0)):
                curves.setdefault(key, {})[name] = shared, values
    if not curves:
        raise MlsegError("no model has a record of its training")
    figure = Figure(figsize=(max(3.4 * len(curves), 7), 3.4), layout="constrained")
    for axes, (key, lines) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        for name, (shared, values) in lines.items():
            colour = f"C{list(histories).index(name)}"
            # EM's first likelihood is that of an untrained model, and would flatten the rest.
            first = max(shared, key == "log_likelihood" and len(values) > 2)
            axes.plot(range(first + 1, len(values) + 1), values[first:], "o-", markersize=3, color=colour, label=name)
        axes.set(xlabel=_CURVES[key][0], ylabel=_CURVES[key][1])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, fontsize=9)
    return figure


class Vowel(NamedTuple):
    """F1 and F2 in Hz, for a typical training speaker."""

    name: str
    path: Array  # (states, points, 2): each state's mean trajectory, averaged over its contexts and components
    spread: Array  # (2,): the deviation of the middle state's mid-point within a component, in log frequency


def learnt_vowels(model: Model) -> list[Vowel]:
    """The commonest vowels; or the commonest phones, if their names do not tell which are vowels."""
    if not model.settings.formants:
        raise MlsegError("this model's intermediate layer is not anchored to formants")
    own, tree, names = model.parameters, model.tree, model.lexicon.phones
    centre, scale = (values[:2] for values in model.frontend.formant_scale(Speaker("", CmvnStats.empty(0), None)))
    unit = tree.unit_of_state[own.state]
    frames = np.bincount(tree.phone_of_unit[unit], own.frames, len(names))
    heard = [
        int(phone) for phone in np.argsort(-frames) if phone >= FIRST_SPEECH_PHONE and frames[phone] >= _MIN_FRAMES
    ]
    vowels = []
    for phone in ([phone for phone in heard if is_vowel(names[phone])] or heard)[:_MOST_PHONES]:
        paths, variances = [], []
        for index in range(tree.first_unit[phone], tree.first_unit[phone + 1]):
            members = unit == index
            weights = own.segments[members] + 1e-9
            duration = int(np.clip(round(own.frames[members].sum() / weights.sum()), 1, len(own.basis.values)))
            shapes = own.basis.values[duration - 1, :, :duration]
            ends = np.linspace(0, duration - 1, 5).round().astype(int)
            paths.append(shapes.T[ends] @ np.average(own.means[members, :, :2], 0, weights))
            # The mid-point's variance in F1 and F2. The sum is 0 for a model whose trajectories are fixed.
            middles = own.covariances[members][:, :1, [0, 1], [0, 1]].sum(1)
            variances.append(np.average(middles, 0, weights))
        path = np.exp(centre + scale * np.array(paths))
        vowels.append(Vowel(names[phone], path, scale * np.sqrt(variances[len(variances) // 2])))
    if not vowels:
        raise MlsegError(f"no phone was trained on {_MIN_FRAMES} frames")
    return sorted(vowels, key=lambda vowel: vowel.name)


def vowel_figure(vowels: Sequence[Vowel]) -> Figure:
    figure = Figure(figsize=(7, 5.2), layout="constrained")
    axes = figure.subplots()
    colours = [*colormaps["tab10"](range(10)), *colormaps["Dark2"](range(8))]
    for number, (name, path, spread) in enumerate(vowels):
        colour, points = colours[number % len(colours)], path.reshape(-1, 2)[:, ::-1]
        middle = points[len(points) // 2]
        axes.add_patch(Ellipse(middle, *(2 * middle * spread[::-1]), color=colour, alpha=0.06, linewidth=0))
        axes.plot(*points.T, ":", color=colour, linewidth=0.9)
        for piece in path:
            axes.plot(piece[:, 1], piece[:, 0], color=colour, linewidth=1.8, solid_capstyle="round")
        before = next((point for point in points[::-1] if (point != points[-1]).any()), points[-1])
        arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 0, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 18}
        axes.annotate("", points[-1], before, arrowprops=arrow)
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colour, "alpha": 0.9}
        axes.text(middle[0], middle[1], name, ha="center", va="center", weight="bold", fontsize=10, bbox=box, zorder=5)
    axes.set(xscale="log", yscale="log", xlabel="F2 (Hz)", ylabel="F1 (Hz)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=MaxNLocator(7), major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        axis.set_inverted(True)
    return figure
