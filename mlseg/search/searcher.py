"""Runs the beam search over an utterance, in bounded memory, and widens the beam if it loses the path."""

import math
from collections.abc import Callable

import numpy as np

from mlseg.graph.graph import Graph
from mlseg.model.scorer import make_scratch
from mlseg.model.tables import TILE, Tables
from mlseg.model.weights import Weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.lanes import LANES, aligned
from mlseg.search.beam import ACTIVE, FULL, INSTANCE, LAST, LINK, LINKS, RECORD, RECORDS, ROWS, Limits, Memory, advance
from mlseg.search.trellis import Trellis, compact

FrameScores = Callable[[int, int], Array]  # (S, n) float32 scores to add for frames begin to begin + n; see `advance`

CHUNK = 64 * LANES  # frames whose extra scores are held at once
LOOK_AHEAD = 2  # frames
_WIDENINGS = (1, 3, 10, 40)  # factors on the beam, tried in turn until a path reaches the end


def make_limits(
    weights: Weights,
    beam: float,
    lattice_beam: float = 0.0,
    active: tuple[int, int] = (0, 5000),
    every_duration: bool = False,
    look_ahead: bool = False,
) -> Limits:
    """Beams are given in units of LM log-probability, as Kaldi's are. `active` is the fewest and most nodes to keep."""
    scale = float(weights.lm)
    penalty = weights.word_penalty * scale
    return Limits(beam * scale, lattice_beam * scale, scale, penalty, *active, every_duration, look_ahead)


class Searcher:
    """Keeps its memory from one utterance to the next. Not for use by two threads at once."""

    def __init__(self, tables: Tables, dimension: int, instances: int = 1 << 15, links: int = 1 << 19) -> None:
        self._tables = tables
        self._scratch = make_scratch(tables, dimension)
        self._zeros = aligned((1, LANES))
        self._memory = self._allocate(instances, links, 0)

    def _allocate(self, instances: int, links: int, nodes: int) -> Memory:
        states = len(self._tables.ending)
        return Memory(
            counts=np.zeros(LAST + 1, np.int64),
            best=np.zeros(1, np.float32),
            slots=np.zeros(nodes, np.int32),
            instances=np.zeros(instances, INSTANCE),
            order=np.zeros(instances, np.int32),
            leaving=np.zeros(instances, np.int32),
            entries=aligned((instances, LANES)),
            origins=np.zeros((instances, LANES), np.int32),
            records=np.empty(links, RECORD),
            links=np.empty(links, LINK),
            waiting=np.zeros(instances, np.int32),
            segments=aligned((states, ROWS, LANES)),
            next_frames=aligned(self._scratch.block.shape),
            block_look_ahead=aligned((len(self._tables.look_ahead) * TILE, LANES)),
            frame_look_ahead=np.zeros(states, np.float32),
            scored=np.zeros(states, np.int32),
            needed=np.zeros(states + 1, np.int32),
            mixture=aligned((LANES, LANES)),
            histogram=np.zeros(128, np.int64),
        )

    def _compact(self, ends: Array | int, beam: float) -> tuple[Array, Array]:
        """Drop what does not lead to the records `ends`. Returns the records' excess and new numbers."""
        memory, counts = self._memory, self._memory.counts
        excess = np.full(counts[RECORDS], np.inf, np.float32)
        excess[ends] = 0
        renumbered = np.empty(len(excess), np.int32)
        sizes = compact(memory.records[: len(excess)], memory.links[: counts[LINKS]], excess, beam, renumbered)
        counts[RECORDS], counts[LINKS] = sizes
        return excess, renumbered

    def _make_room(self, beam: float) -> None:
        """Prune the trellis back from the active nodes, and double its arrays if they are still a third full."""
        memory, counts = self._memory, self._memory.counts
        active = memory.order[: counts[ACTIVE]]
        origins = memory.origins[active].clip(max=counts[RECORDS] - 1)  # unused lanes hold stale numbers
        memory.origins[active] = self._compact(origins, beam)[1][origins]
        counts[LAST] = 0
        if 3 * counts[LINKS] > len(memory.links):
            self._memory = memory._replace(records=np.tile(memory.records, 2), links=np.tile(memory.links, 2))

    def begin(self, graph: Graph) -> None:
        if len(self._memory.slots) < len(graph.nodes):
            self._memory = self._memory._replace(slots=np.zeros(len(graph.nodes), np.int32))
        self._memory.counts[:], self._memory.scored[:], self._memory.frame_look_ahead[:] = 0, -1, 0

    def run(self, graph: Graph, features: Array, limits: Limits, first: int, end: int, extra: Array | None) -> bool:
        """Search on from the block boundary `first`. Returns False if the memory was too small for one frame.

        `extra` has more frame scores, from `first` to `LOOK_AHEAD` frames past the last block.
        """
        time, arguments = first, (graph.nodes, graph.arcs, self._tables, self._scratch, limits, features)
        extra = self._zeros if extra is None else extra
        while (time := advance(self._memory, *arguments, time, end, extra, first)) < end:
            self._make_room(limits.lattice_beam)
        return not self._memory.counts[FULL]

    def so_far(self, frames: int) -> Trellis | None:
        """A view of the trellis after so many frames. Its `last` is where the best segment that is under way began."""
        memory, counts = self._memory, self._memory.counts
        active = memory.order[: counts[ACTIVE]]
        active = active[memory.entries[active].max(1) > -np.inf]  # the others have only just been entered
        if not len(active):
            return None
        held = active[memory.instances["bound"][active].argmax()]
        state = memory.instances["state"][held]
        scores = memory.entries[held] + memory.segments[state, (frames - 1) % LANES] + self._tables.lasting[state]
        last = int(memory.origins[held, (frames - 1 - scores.argmax()) % LANES])
        return Trellis(memory.records[: counts[RECORDS]], memory.links[: counts[LINKS]], np.empty(0, np.float32), last)

    def ended(self, frames: int, limits: Limits) -> Trellis | None:
        """The trellis of the paths that reach the end of the graph after so many frames, if any do."""
        memory, counts = self._memory, self._memory.counts
        if not (last := int(counts[LAST])) or memory.records["time"][last] != frames:
            return None
        excess, renumbered = self._compact(last, limits.lattice_beam)
        records, links = memory.records[: counts[RECORDS]].copy(), memory.links[: counts[LINKS]].copy()
        return Trellis(records, links, excess[: len(records)], int(renumbered[last]))

    def _pass(self, graph: Graph, features: Array, limits: Limits, frame_scores: FrameScores | None) -> bool:
        """Search all the frames once. Returns False if the memory was too small."""
        self.begin(graph)
        for first in range(0, len(features), CHUNK):
            end = min(first + CHUNK, len(features))
            blocks = math.ceil((end - first) / LANES) + 1  # the last is for the look-ahead
            extra = frame_scores(first, blocks * LANES) if frame_scores else None
            if not self.run(graph, features, limits, first, end, extra):
                return False
        return True

    def search(self, graph: Graph, features: Array, limits: Limits, frame_scores: FrameScores | None = None) -> Trellis:
        for widening in _WIDENINGS:
            wider = limits._replace(beam=limits.beam * widening, max_active=limits.max_active * min(widening, 3))
            while not self._pass(graph, features, wider, frame_scores):
                self._memory = self._allocate(2 * len(self._memory.order), 2 * len(self._memory.links), 0)
            if trellis := self.ended(len(features), limits):
                return trellis
        raise MlsegError(f"no path through the graph fits its {len(features)} frames")
