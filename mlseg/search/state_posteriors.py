"""The paper's classification mapping, gamma: the probability of each state at each frame (sections 2.1 and 4.1)."""

import numpy as np

from mlseg.graph.graph import Graph
from mlseg.lattice.forward_backward import arc_posteriors
from mlseg.runtime.jit import Array
from mlseg.search.trellis import Trellis, link_segments


def state_posteriors(trellis: Trellis, graph: Graph, scale: float, least: float) -> Array:
    """Rows of (frame, state, probability) in that order, by summing over the trellis's paths with scores x `scale`.

    Probabilities under `least` are left out.
    """
    links = trellis.links
    probabilities, _ = arc_posteriors(links["source"], links["target"], scale * links["weight"], trellis.last)
    states, starts, lengths, _ = link_segments(trellis, graph)
    lengths = lengths * (states >= 0)
    link = np.repeat(np.arange(len(links)), lengths)
    frames = (starts - lengths.cumsum() + lengths)[link] + np.arange(len(link))
    width = int(states.max()) + 1
    cells, cell = np.unique(frames * width + states[link], return_inverse=True)
    totals = np.bincount(cell, probabilities[link])
    return np.column_stack([*np.divmod(cells, width), totals])[totals >= least]
