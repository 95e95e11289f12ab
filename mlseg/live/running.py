"""The search of an utterance that has not yet ended, a block of frames at a time."""

import numpy as np

from mlseg.features.cmvn import CmvnStats, cepstral_stats
from mlseg.features.speech import louder_frames
from mlseg.live.endpoints import LONGEST
from mlseg.live.voice import Voice
from mlseg.model.frontend import REACH, project, transformed
from mlseg.model.tracts import warped
from mlseg.runtime.jit import Array
from mlseg.runtime.lanes import LANES
from mlseg.search.decoder import Decoder
from mlseg.search.searcher import LOOK_AHEAD
from mlseg.search.trellis import Trellis

# The frames of cepstra that must follow a block before it is searched. A network would hear more, and is given the
# last frame again in their place.
LAG = 9


class RunningSearch:
    """It has the use of the decoder's memory until it is finished or dropped."""

    def __init__(self, decoder: Decoder, voice: Voice) -> None:
        assert decoder.plan.graph is not None
        self.decoder, self.voice, self._graph = decoder, voice, decoder.plan.graph
        self._features = np.empty((2 * LONGEST, decoder.plan.model.frontend.dimension), np.float32)
        self.features, self._searched, self._is_lost = self._features[:0], 0, False
        decoder.searcher.begin(self._graph)

    def _project(self, cepstra: Array) -> None:
        """Until the voice is settled, this utterance's own frames so far join in normalising it."""
        model, speaker = self.decoder.plan.model, self.voice.speaker
        assert model.features is not None
        first = max(0, self._searched - REACH)
        if not self.voice.is_settled:
            louder = cepstra[louder_frames(cepstra, np.ones(len(cepstra), bool))]
            own = cepstral_stats(warped(louder, model.features, self.voice.warp))
            speaker = speaker._replace(cepstra=CmvnStats(*np.add(speaker.cepstra, own)))
        mean, deviation = model.frontend.cepstral_scale(speaker)
        normalised = (warped(cepstra[first:], model.features, self.voice.warp) - mean) / deviation
        projected = project(normalised, model.frontend.matrix, [len(normalised)])[self._searched - first :]
        self.features = self._features[: len(cepstra)]
        self.features[self._searched :] = transformed(projected, speaker.transform)

    def hear(self, cepstra: Array, has_ended: bool = False) -> None:
        """Search on, given all of the utterance's cepstra so far."""
        end = len(cepstra) if has_ended else (len(cepstra) - LAG) // LANES * LANES
        if end <= self._searched or self._is_lost:
            return
        self._project(cepstra)
        plan, extra = self.decoder.plan, None
        if plan.model.classifier and plan.weights.network:
            count = -(-(end - self._searched) // LANES) * LANES + LOOK_AHEAD
            extra = plan.model.classifier.frame_scores(self.features, plan.weights.network, self._searched, count)
        self._is_lost = not self.decoder.searcher.run(
            self._graph, self.features, plan.limits, self._searched, end, extra
        )
        self._searched = end

    def so_far(self) -> Trellis | None:
        """The trellis that leads to the best of the segments that are under way."""
        return None if self._is_lost or not self._searched else self.decoder.searcher.so_far(self._searched)

    def finish(self, cepstra: Array) -> Trellis | None:
        """None if no path reaches the end of the graph."""
        self.hear(cepstra, has_ended=True)
        return None if self._is_lost else self.decoder.searcher.ended(len(cepstra), self.decoder.plan.limits)
