"""Placing boundaries finely, and learning a labeller's conventions, on synthetic speech whose boundaries are known."""

import shutil

import numpy as np
import pytest
import soundfile

from mlseg.alignment.conventions import default_conventions
from mlseg.alignment.landmark_training import Batch, boundary_loss
from mlseg.alignment.landmarks import KINDS, kinds_of, read_landmarks
from mlseg.alignment.learning import fit_weights
from mlseg.alignment.placing import TRUST, Candidates, in_order
from mlseg.alignment.sharpening import Passage, as_phones, place
from mlseg.corpus.synthetic import random_voice
from mlseg.features.fine_spectra import BANDS, STEP, fine_spectra
from mlseg.formants.rules import SILENCE, apply_rules, rule_for
from mlseg.formants.waveform import synthesise
from mlseg.formats.textgrid import read_textgrid, write_textgrid
from mlseg.model.ready import READY_FILE, read_ready_model

WORDS = {"see": "S IY", "sauce": "S AO S", "cheese": "CH IY Z", "face": "F EY S", "shoe": "SH UW", "fish": "F IH SH"}


def record(folder, seed, lateness=0.0):
    """Returns the marks, which are also saved. With `lateness`, vowels are marked as starting so much later."""
    rng, phones, spans = np.random.default_rng(seed), [SILENCE], []
    for word in rng.permutation(list(WORDS)):
        spans.append((len(phones), len(phones) + len(WORDS[word].split()), str(word)))
        phones += [*WORDS[word].split(), SILENCE]
    frames, voice = [round(rule_for(phone).frames * rng.uniform(1, 1.4)) for phone in phones], random_voice(rng)
    samples = synthesise(apply_rules(phones, frames, voice), voice, rng)
    folder.mkdir(exist_ok=True)
    soundfile.write(folder / f"{seed}.wav", samples / 4 + rng.normal(0, 1e-4, len(samples)), 16000)
    (folder / f"{seed}.txt").write_text(" ".join(word for *_, word in spans))
    times = np.cumsum([0, *frames]) / 100 + lateness * np.array([*(phone[0] in "AEIU" for phone in phones), 0])
    marks = [(times[at], times[at + 1], phone) for at, phone in enumerate(phones) if phone != SILENCE]
    return {"words": [(times[a], times[b], word) for a, b, word in spans], "phones": marks}


def vowel_errors(out, marks):
    """How late each vowel starts, in ms."""
    errors = []
    for seed, tiers in marks.items():
        found = read_textgrid(out / f"textgrids/{seed}.TextGrid").tiers["phones"]
        starts = ([start for start, _, phone in tier if phone[0] in "AEIU"] for tier in (found, tiers["phones"]))
        errors += list(1000 * np.subtract(*starts))
    return np.array(errors)


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spoken")
    return folder, {seed: record(folder, seed) for seed in range(3)}


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrected")
    for seed in range(10, 18):
        write_textgrid(folder / f"{seed}.TextGrid", 0, record(folder, seed, lateness=0.025))
        (folder / f"{seed}.txt").unlink()
    return folder


def test_a_click_is_in_the_frame_of_its_time_at_any_level():
    samples = np.zeros(8000, np.float32)
    samples[4000], samples[:2000] = 9000, np.random.default_rng(0).normal(0, 300, 2000)
    spectra = fine_spectra(samples)
    assert 30 + spectra[30:].sum(1).argmax() == round(0.25 / STEP) and spectra.shape == (101, BANDS)
    np.testing.assert_allclose(fine_spectra(samples / 30), spectra, atol=1e-3)


def test_cues_do_not_depend_on_the_blocks_they_are_computed_in():
    landmarks, spectra = read_landmarks(), np.random.default_rng(0).normal(size=(4500, BANDS)).astype(np.float32)
    reach = landmarks.network.reach
    whole = landmarks.network.forward(spectra)
    np.testing.assert_allclose(landmarks.cues(spectra)[reach:-reach], whole, atol=1e-3)


def test_kinds_are_read_from_arpabet_and_ipa_alike():
    expected = ["pause", "unknown", "vowel", "voiceless stop", "voiced fricative", "rhotic", "lateral", "affricate"]
    for names in ("AA1 T Z R L CH", "a tʰ z ɹ l t͡ʃ"):
        assert [KINDS[kind] for kind in kinds_of(["<sil>", "<spn>", *names.split()])] == expected


def test_a_boundary_goes_where_its_expected_error_is_least():
    rng, edges = np.random.default_rng(0), np.array([0, 21.5, 33.5, 71.5, 90])
    cues, weights, reaches = rng.normal(size=(90, 4)), rng.normal(size=(3, 4)), np.array([4.0, 9, 30])
    candidates = Candidates.between(edges)
    medians = candidates.medians(candidates.posteriors(candidates.scores(cues, weights), reaches))
    for at, median in enumerate(medians):
        before, edge, after = edges[at : at + 3]
        frames = np.arange(90)
        frames = frames[(frames >= edge - 0.9 * (edge - before) - 0.5) & (frames <= edge + 0.9 * (after - edge) + 0.5)]
        mass = np.exp(TRUST * cues[frames] @ weights[at] - np.abs(frames - edge) / reaches[at]).repeat(20)
        times = (frames[:, None] + np.linspace(-0.475, 0.475, 20)).ravel()
        assert median == pytest.approx(times[(np.abs(times - times[:, None]) @ mass).argmin()], abs=0.05)


def test_moved_edges_keep_their_order_and_their_ends():
    rng = np.random.default_rng(0)
    for _ in range(200):
        edges = np.append(3, 3 + rng.uniform(0, 12, rng.integers(2, 9)).cumsum())
        moved = in_order(edges[1:-1] + rng.normal(0, 8, len(edges) - 2), edges)
        assert (moved[0], moved[-1]) == (3, edges[-1]) and all(np.diff(moved) >= np.diff(edges).clip(max=2) - 1e-9)
        np.testing.assert_allclose(in_order(edges[1:-1], edges), edges)


def test_the_gradients_of_the_boundary_loss():
    rng = np.random.default_rng(0)
    cues, terms, allowed = rng.normal(size=(12, 3)), rng.normal(size=(4, 4, 3)), rng.random((3, 5)) < 0.8
    targets = rng.random((3, 5)) * allowed
    frames = np.array([[0], [3], [6]]) + np.arange(5)
    batch = Batch(np.array([0, 1, 1]), np.array([1, 1, 2]), frames, allowed, targets / targets.sum(1, keepdims=True))
    slopes = np.empty_like(terms)
    value, by_cue = boundary_loss(batch, terms, slopes, cues)
    for array, gradient in ((cues, by_cue), (terms, slopes.copy())):
        for at in np.ndindex(array.shape):
            array[at] += 1e-6
            assert (boundary_loss(batch, terms, slopes, cues)[0] - value) / 1e-6 == pytest.approx(
                gradient[at], abs=1e-4
            )
            array[at] -= 1e-6


def test_regression_finds_each_context_and_is_not_led_by_slips():
    rng = np.random.default_rng(0)
    which, terms = rng.integers(2, size=4000), np.column_stack([np.ones(4000), rng.normal(0, 8, (4000, 2))])
    truth = np.array([[2, 0.3, 0], [-1, 0, 0.2]])
    errors = (terms * truth[which]).sum(1) + rng.normal(0, 0.3, 4000) + 25 * (rng.random(4000) < 0.05)
    found = fit_weights([("all", f"own {own}") for own in which], terms, errors)
    np.testing.assert_allclose([found["all"] + found[f"own {own}"] for own in (0, 1)], truth, atol=0.1)


def test_the_ready_model_is_small_and_has_formants_but_no_words():
    model = read_ready_model()
    assert READY_FILE.stat().st_size < 15e6 and model.settings.formants and len(model.lexicon.words) == 2


def test_sharpened_boundaries_are_closer_and_on_no_grid(run, spoken, tmp_path):
    folder, marks = spoken
    run("align", folder, "english", tmp_path / "fine")
    run("align", folder, "english", tmp_path / "plain", "--no-sharpen")
    fine, plain = (vowel_errors(tmp_path / name, marks) for name in ("fine", "plain"))
    assert np.abs(fine).max() < 15 and fine.std() < plain.std()
    assert len(set(np.round(fine % 5, 1))) > 8 and np.allclose(plain % 10, 7.5)


def test_a_clip_that_is_cut_tight_loses_none_of_its_sound(run, tmp_path):
    start, end, word = record(tmp_path / "in", 1)["words"][0]
    samples = soundfile.read(tmp_path / "in/1.wav")[0][round(16000 * start) + 300 : round(16000 * end) - 300]
    soundfile.write(tmp_path / "in/1.wav", samples, 16000)
    (tmp_path / "in/1.txt").write_text(word)
    run("align", tmp_path / "in", "english", tmp_path / "out")
    ((first, last, _),) = read_textgrid(tmp_path / "out/textgrids/1.TextGrid").tiers["words"]
    assert first == 0 and 0 <= len(samples) / 16000 - last < 0.025


def test_conventions_are_learnt_saved_and_used_again(run, spoken, corrected, tmp_path):
    folder, marks = spoken
    run("align", folder, "english", tmp_path / "learnt", "--learn-from", corrected)
    assert np.median(vowel_errors(tmp_path / "learnt", marks)) == pytest.approx(25, abs=8)
    run("align", folder, "english", tmp_path / "again", "--learn-from", tmp_path / "learnt/conventions.npz")
    assert (tmp_path / "again/phones.ctm").read_text() == (tmp_path / "learnt/phones.ctm").read_text()


def test_corrections_in_the_output_folder_are_learnt_from_and_kept(run, spoken, tmp_path):
    folder, marks = spoken
    run("align", folder, "english", out := tmp_path / "out")
    assert "has been corrected" in run("align", folder, "english", out, "--learn-from", out, fails=True).output
    for seed in (0, 1):
        write_textgrid(out / f"textgrids/{seed}.TextGrid", 0, record(tmp_path / "unused", seed, lateness=0.03))
    before, kept = vowel_errors(out, {2: marks[2]}), (out / "textgrids/0.TextGrid").read_bytes()
    run("align", folder, "english", out, "--learn-from", out)
    assert (out / "textgrids/0.TextGrid").read_bytes() == kept
    assert np.median(vowel_errors(out, {2: marks[2]}) - before) > 5


def test_what_cannot_be_learnt_from_is_named(run, spoken, corrected, tmp_path):
    def refusal(source, *flags):
        return run("align", spoken[0], "english", tmp_path / "out", "--learn-from", source, *flags, fails=True).output

    assert "no recording has a TextGrid" in refusal(spoken[0])
    assert "--no-sharpen" in refusal(corrected, "--no-sharpen")
    (tmp_path / "cut.npz").write_bytes(b"PK\3\4")
    assert "cut.npz: damaged" in refusal(tmp_path / "cut.npz")
    few = shutil.copytree(corrected, tmp_path / "few", ignore=shutil.ignore_patterns("1[1-7].*"))
    assert "16 phones" in refusal(few)
    write_textgrid(few / "10.TextGrid", 0, {"notes": [(0, 2, "a whole sentence")]})
    assert "10.TextGrid" in refusal(few) and not (tmp_path / "out").exists()


def test_a_phone_is_in_doubt_if_it_leaves_sound_in_the_pause_after_it(tmp_path):
    marks = record(tmp_path, 1)["phones"][:2]
    samples = 32768 * soundfile.read(tmp_path / "1.wav", dtype="float32")[0][: round(16000 * marks[1][1])]
    tail = np.random.default_rng(0).normal(0, 3, 8000).astype(np.float32)
    times = np.array([0, marks[0][0], marks[1][0], marks[1][1], marks[1][1] + 0.5])
    pause, *phones = as_phones(["", *(phone for *_, phone in marks)])
    doubts = []
    for gain in (1, 100):
        tail[4000:5000] *= gain
        passage = Passage(np.append(samples, tail), [pause, *phones, pause], times)
        doubts.append(place(default_conventions(), passage).doubts)
    assert doubts[1][2] > doubts[0][2] + 2 and doubts[1][1] == pytest.approx(doubts[0][1], abs=0.3)
