import numpy as np
import pytest

from mlseg.corpus.survey import read_corpus
from mlseg.features.cmvn import cepstral_stats, cmvn_prior, mean_and_deviation, with_speaker_spread
from mlseg.model.frontend import project, windows
from mlseg.model.model import read_model
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers


@pytest.mark.parametrize("lengths", [[1], [3], [1, 1, 20, 2, 9], [40]])
def test_projection_sees_only_its_own_utterance(lengths):
    rng = np.random.default_rng(0)
    parts, matrix = [rng.standard_normal((n, 3), np.float32) for n in lengths], rng.standard_normal((27, 4), np.float32)
    expected = np.concatenate([windows(part, 0, len(part)) @ matrix for part in parts])
    np.testing.assert_allclose(project(np.concatenate(parts), matrix, lengths), expected, atol=1e-5)


def test_utterances_read_together_equal_those_read_alone(trained):
    frontend, corpus = (
        read_model(trained / "model").frontend,
        read_corpus(trained / "test", Workers(), Tally("test"), formants=True),
    )
    transform = np.random.default_rng(0).standard_normal((frontend.dimension + 1, frontend.dimension), np.float32)
    items = corpus.with_transforms({corpus.items[0].speaker.name: transform}).items
    for read in (frontend.features, lambda *some: np.hstack(frontend.anchors(0.2, *some))):
        np.testing.assert_allclose(read(*items), np.concatenate([read(item) for item in items]), rtol=1e-4, atol=1e-4)


def test_a_short_utterances_mean_is_drawn_as_far_as_speakers_are_alike_unless_its_channel_is_new():
    rng = np.random.default_rng(0)

    def stats(centre, sounds):
        """Sounds of 20 frames each."""
        return cepstral_stats((centre + rng.standard_normal((sounds, 12))).repeat(20, axis=0))

    def error(prior, centres):
        return np.mean([(mean_and_deviation(stats(centre, 2), prior)[0] - centre) ** 2 for centre in centres])

    centres = rng.normal(0, 0.3, (200, 12))
    speakers = [stats(centre, 500) for centre in centres]
    weak = cmvn_prior(speakers)
    learnt = with_speaker_spread(weak, speakers)
    assert np.median(learnt.frames) == pytest.approx(20 / 0.3**2, rel=0.15)
    assert error(learnt, centres) < 0.6 * error(weak, centres)
    assert error(learnt, centres + 3) < 1.1 * error(weak, centres + 3)
    np.testing.assert_allclose(with_speaker_spread(weak, speakers[:1]).frames, weak.frames)
