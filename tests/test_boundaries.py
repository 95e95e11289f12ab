import numpy as np

from mlseg.alignment.sharpening import sharpen


def test_boundaries_go_to_a_change_and_keep_their_order():
    change = np.zeros(61)
    change[[16, 40, 41]] = 1, 0.6, 1
    assert sharpen(np.array([0, 20, 40, 60]), np.zeros(3, bool), change).tolist() == [0, 16, 40, 60]
    assert sharpen(np.array([0, 20, 40, 60]), np.arange(3) == 1, change).tolist() == [0, 20, 40, 60]
    random = np.random.default_rng(0)
    for _ in range(200):
        edges = np.append(0, random.integers(1, 15, random.integers(1, 9)).cumsum())
        moved = sharpen(edges, random.random(len(edges) - 1) < 0.2, random.random(edges[-1] + 1) ** 8)
        assert (moved[0], moved[-1]) == (0, edges[-1]) and all(np.diff(moved) >= np.diff(edges).clip(max=3))
