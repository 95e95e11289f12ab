"""The tracker's parts against brute force, and the whole against synthetic speech whose formants are known."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import soxr

from mlseg.features.cepstra import frame_count
from mlseg.formants import columns, tracker
from mlseg.formants.candidates import predictors, quadratic_factors
from mlseg.formants.continuity import REACH, follow, glides, take_peaks
from mlseg.formants.examples import make_examples
from mlseg.formants.grid import to_bins
from mlseg.formants.inverse import INVERSE_MAPS, load_map, save_map
from mlseg.formants.rules import apply_rules
from mlseg.formants.spectra import band_powers, upper_edge
from mlseg.formants.waveform import Voice, synthesise

VOICES = {"man": Voice(), "woman": Voice(1.17, 210, 0.7, 0.2), "child": Voice(1.35, 260, 0.7, 0.2)}
PHONES = ["SIL", "IY", "EH", "AA", "OW", "ER", "AY", "S", "AE", "SIL"]
VOWELS = np.flatnonzero(np.repeat([phone[0] != "S" for phone in PHONES], 25) & np.tile(abs(np.arange(25) - 12) < 9, 10))


def speech(voice=VOICES["man"]):
    """Samples, and the controls' formants at the times of the analysis frames."""
    rng = np.random.default_rng(0)
    controls = apply_rules(PHONES, [25] * len(PHONES), voice)
    samples = 30000 * synthesise(controls, voice, rng) + rng.normal(0, 3, 160 * 250)
    return samples.astype(np.float32), controls.formants[1:-1], controls.f0[1:-1]


def track(samples, inverse="network", alternatives=0):
    return tracker.track([samples], load_map(inverse), alternatives)


@pytest.mark.parametrize("order", [2, 8, 14])
def test_predictors_and_their_roots_equal_the_library_s(order):
    signals = np.random.default_rng(order).standard_normal((150, 40))
    correlation = np.array([np.correlate(x, x, "full")[39 : 40 + order] for x in signals], np.float32)
    polynomials = predictors(np.ascontiguousarray(correlation.T))
    exact = np.array([[1, *scipy.linalg.solve_toeplitz(r[:-1], -r[1:])] for r in correlation.astype(float)])
    np.testing.assert_allclose(polynomials.T, exact, atol=1e-4)
    u, v, step = quadratic_factors(polynomials)
    settled = step < 1e-4
    assert settled.mean() > 0.8
    for pair, t in np.argwhere(settled):
        assert np.abs(np.roots(exact[t]) - np.roots([1, -u[pair, t], -v[pair, t]])[0]).min() < 1e-3


def test_continuity_equals_enumeration_of_all_tracks():
    frames, bins, jump = 4, 11, np.float32(0.01)
    evidence = np.random.default_rng(0).random((frames, 2, bins), np.float32) ** 4
    moves = glides(np.array([1.0, 3.0]))
    paths = np.array(list(itertools.product(range(bins), repeat=frames)))
    for k in range(2):
        weight = np.pad(moves[k], bins)[np.diff(paths) + REACH + bins] + jump
        weight = weight.prod(axis=1) * evidence[np.arange(frames), k, paths].prod(axis=1)
        exact = [np.bincount(column, weight) / weight.sum() for column in paths.T]
        np.testing.assert_allclose(follow(evidence, moves, jump)[:, k], exact, rtol=1e-3)


def test_peaks_come_out_in_order():
    posterior = np.zeros((1, 1, 30), np.float32)
    posterior[0, 0, [5, 6, 20]] = 0.35, 0.35, 0.3
    np.testing.assert_allclose(take_peaks(posterior, 2).ravel(), [5.5, 0.7, 0.7 * 0.5 + 0.3 * 14.5], rtol=1e-5)
    np.testing.assert_allclose(take_peaks(posterior, 2).ravel(), [20, 0.3, 0], atol=1e-5)


@pytest.fixture(scope="module")
def examples():
    return make_examples(13000, seed=7)


@pytest.mark.parametrize("name", INVERSE_MAPS)
def test_each_inverse_map_learns_and_the_shipped_one_is_better(name, examples, tmp_path):
    features, formants = examples
    save_map(INVERSE_MAPS[name].fit(features[1000:], formants[1000:], 0), tmp_path / f"{name}.npz")
    truth = to_bins(formants[:1000])
    learnt, shipped = (
        np.median(np.abs(inverse.scores(features[:1000].astype(np.float32)).argmax(axis=2) - truth)[:, :2])
        for inverse in (load_map(name, tmp_path), load_map(name))
    )
    assert shipped < learnt < 0.8 * np.median(np.abs(truth - np.median(truth, axis=0))[:, :2])


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize("rate", [8000, 16000])
def test_vowels_are_tracked_with_nothing_set(voice, rate):
    samples, truth, f0 = speech(VOICES[voice])
    table = track(soxr.resample(soxr.resample(samples, 16000, rate), rate, 16000))[VOWELS]
    checked = 3 if rate == 16000 else 2
    errors = np.abs(table[:, :checked] / truth[VOWELS, :checked] - 1)
    assert (np.median(errors, axis=0) < [0.05, 0.02, 0.02][:checked]).all()
    assert (errors > 0.2).mean() < 0.01
    assert (table[:, columns.MEASURED] >= checked).mean() > 0.9
    assert np.mean(np.abs(table[:, columns.F0] / f0[VOWELS] - 1) < 0.02) > 0.95


@pytest.mark.parametrize("formants", [(750, 1200, 2600), (290, 2200, 3000), (480, 900, 2400)])
@pytest.mark.parametrize("f0", [25, 40, 50, 62, 330, 640, 800, 1100])
def test_f0_is_right_within_its_range_and_unvoiced_outside_it(f0, formants):
    harmonics = 2j * np.pi * np.arange(f0, 7000, f0)[:, None]
    poles = 2j * np.pi * np.array(formants) - np.pi * np.array([60, 90, 140])
    gains = np.prod(abs(poles) ** 2 / (harmonics - poles) / (harmonics - poles.conj()), axis=1) / harmonics[:, 0]
    wave = (gains @ np.exp(harmonics * np.arange(6400) / 16000)).real
    samples = np.pad(9000 * wave / abs(wave).max(), 1600) + np.random.default_rng(0).normal(0, 5, 9600)
    found = track(samples.astype(np.float32))[15:42, columns.F0]
    np.testing.assert_allclose(found, f0 if 58 < f0 < 700 else 0, rtol=0.03)


def test_silence_and_frication_are_marked_and_doubted():
    table = track(speech()[0])[np.r_[0:20, 180:193, 232:248]]
    assert not table[:, [columns.MEASURED, columns.F0]].any()
    assert (table[:, columns.DEVIATION] > 0.08 * table[:, columns.FREQUENCY]).all()


@pytest.mark.parametrize("rate", [4000, 8000, 11025])
def test_formants_above_the_band_are_marked_and_doubted(rate):
    samples, truth, _ = speech(Voice(1.45, 260))
    samples = soxr.resample(soxr.resample(samples, 16000, rate), rate, 16000)
    assert 0.44 * rate < upper_edge(band_powers(samples)[0]) <= 0.51 * rate
    table = track(samples)[VOWELS]
    above = truth[VOWELS] > 0.5 * rate
    claimed = table[:, [columns.MEASURED]] > np.arange(4)
    assert (claimed & above).sum() <= 0.1 * above.sum()


def odd_signals():
    rng, time = np.random.default_rng(0), np.arange(16000) / 16000
    return {
        "digital silence": np.zeros(16000),
        "offset": np.full(16000, 9000.0),
        "noise": rng.normal(0, 3000, 16000),
        "click": np.eye(1, 16000, 8000)[0] * 32767,
        "hum": 3000 * np.sin(2 * np.pi * 60 * time) + rng.normal(0, 3, 16000),
        "tone": 30000 * np.sin(2 * np.pi * 1000 * time),
        "one frame": rng.normal(0, 3000, 400),
        "huge": rng.normal(0, 1e10, 16000),
    }


@pytest.mark.parametrize("inverse", INVERSE_MAPS)
@pytest.mark.parametrize("name", odd_signals())
def test_odd_signals_give_finite_values_and_no_formants(name, inverse):
    samples = odd_signals()[name]
    table = track(samples, inverse, alternatives=3)
    assert table.shape == (frame_count(len(samples), 16000), len(columns.column_names(3)))
    assert table.dtype == np.float32 and np.isfinite(table).all()
    assert (table[:, :8] > 0).all() and (np.diff(table[:, :4]) >= 0).all()
    assert not table[:, columns.MEASURED].any()


def test_level_and_offset_change_only_the_levels():
    samples = speech()[0]
    loud, quiet = track(samples)[VOWELS], track(samples / 100 + 500)[VOWELS]
    np.testing.assert_allclose(quiet[:, :4], loud[:, :4], rtol=0.01)
    np.testing.assert_allclose(quiet[:, columns.INTENSITY], loud[:, columns.INTENSITY] - 40, atol=0.01)
    assert np.median(np.abs(quiet[:, columns.AMPLITUDE] + 40 - loud[:, columns.AMPLITUDE])) < 0.01


def test_clipped_vowels_keep_their_formants():
    samples, truth, _ = speech()
    limit = np.percentile(np.abs(samples), 99)
    table = track(samples.clip(-limit, limit))[VOWELS]
    assert np.mean(np.abs(table[:, :3] / truth[VOWELS, :3] - 1) < 0.1) > 0.95


def test_the_same_seed_gives_the_same_examples(examples):
    for again, first in zip(make_examples(100, seed=7), examples, strict=True):
        np.testing.assert_array_equal(again, first[:100])


def test_a_long_recording_has_no_seams_and_takes_bounded_memory(monkeypatch):
    samples = np.tile(speech()[0], 10)
    whole = track(samples)
    monkeypatch.setattr(tracker, "_PIECE", 500)
    pieces = tracker.track(np.array_split(samples, 37), load_map("network"))
    assert pieces.shape == whole.shape
    assert np.mean(np.abs(pieces[:, :3] / whole[:, :3] - 1) < 0.002) > 0.98
    tracemalloc.start()
    tracker.track(itertools.repeat(samples[:80000], 60), load_map("network"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * 80000 * 4 / 2
