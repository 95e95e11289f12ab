import numpy as np
import pytest

from mlseg.corpus.survey import read_corpus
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
