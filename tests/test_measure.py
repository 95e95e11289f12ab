"""`measure`, and the corrections that `vowels` must honour, on synthetic speech whose formants are known."""

# ruff: noqa: RUF001

import csv
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from mlseg.features.audio import excerpts
from mlseg.formants.examples import with_quality
from mlseg.formants.rules import apply_rules
from mlseg.formants.waveform import Voice, synthesise
from mlseg.formats.phone_tiers import speaker_tiers
from mlseg.formats.textgrid import read_textgrid, write_textgrid
from mlseg.language.vowels import vowels_among, without_prosody

WORDS = {"seated": "S IY1 T IH0 D", "father": "F AA1 DH ER0", "shoe": "SH UW1"}
MAN, WOMAN = Voice(), Voice(1.17, 210, 0.7, 0.2)


def say(words=tuple(WORDS), voice=MAN, quality="plain"):
    """Samples, the true formants every 10 ms, and tiers of words and phones, with a pause around each word."""
    phones, spans = ["SIL"], []
    for word in words:
        own = WORDS.get(word, word).split()
        spans.append((len(phones), len(phones) + len(own), word))
        phones += [*own, "SIL"]
    durations = [18 if phone[0] in "AEIOU" or phone == "SIL" else 9 for phone in phones]
    controls, rng = apply_rules(phones, durations, voice), np.random.default_rng(0)
    controls, voice = with_quality(controls, voice, quality, rng)
    times = (np.cumsum([0, *durations]) / 100 + 0.0013).round(4).tolist()
    tiers = {
        "words": [(times[a], times[b], word) for a, b, word in spans],
        "phones": [(a, b, phone) for (a, b), phone in zip(pairwise(times), phones, strict=True) if phone != "SIL"],
    }
    samples = synthesise(controls, voice, rng)
    return samples + rng.normal(0, 1e-4, len(samples)), controls.formants, tiers


def save(stem, samples, tiers, rate=16000):
    stem.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(stem.with_suffix(".wav"), samples, rate)
    write_textgrid(stem.with_suffix(".TextGrid"), len(samples) / rate, tiers)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def numbers(rows, *names):
    return np.array([[float(row[name] or "nan") for name in names] for row in rows])


@pytest.fixture
def measure(run, tmp_path):
    def rows(*flags, source="rec"):
        (tmp_path / "t.csv").unlink(missing_ok=True)
        run("measure", tmp_path / source, tmp_path / "t.csv", "--jobs", 1, *flags)
        return table(tmp_path / "t.csv")

    return rows


@pytest.mark.parametrize(("voice", "rate"), [(MAN, 16000), (WOMAN, 44100)])
def test_vowels_are_measured_at_the_marks_in_their_context(measure, tmp_path, voice, rate):
    samples, truth, tiers = say(voice=voice)
    save(tmp_path / "rec/a", soxr.resample(samples, 16000, rate), tiers, rate)
    rows = measure()
    marks = [mark for mark in tiers["phones"] if mark[2][-1].isdigit()]
    assert [(float(row["start"]), float(row["end"]), row["vowel"]) for row in rows] == marks
    names = "word previous next previous_word next_word vowel_class stress syllable syllables overlap".split()  # noqa: SIM905
    assert [rows[1][name] for name in names] == ["seated", "T", "D", "", "father", "IH", "0", "2", "2", "0"]
    assert rows[-1]["next"] == "<sil>"
    hertz = numbers(rows, "f1_50", "f2_50", "f3_50")
    np.testing.assert_allclose(hertz, truth[[int(50 * (a + b)) for a, b, _ in marks], :3], rtol=0.05, atol=60)
    scores = numbers(rows, "f1_lobanov_50", "f2_lobanov_50", "f3_lobanov_50")
    np.testing.assert_allclose(scores, (hertz - hertz.mean(0)) / hertz.std(0, ddof=1), atol=0.002)
    ratios = numbers(rows, "f1_nearey_50", "f2_nearey_50", "f3_nearey_50")
    np.testing.assert_allclose(ratios, hertz / np.exp(np.log(hertz).mean()), atol=0.002)


@pytest.mark.parametrize(
    ("words", "phones", "speaker"),
    [
        ("word", "phone", ""),
        ("Ana María - words", "Ana María - phones", "Ana María"),
        ("S1 - word", "S1 - phone", "S1"),
        ("words@Ana", "phones@Ana", "Ana"),
        ("ana_Words", "ana_Segments", "ana"),
        ("ORT-MAU", "MAU", ""),
        ("palabras", "fonemas", ""),
    ],
)
def test_tiers_are_found_under_anyone_s_names(words, phones, speaker):
    tiers = say()[2]
    named = {"notes": [(0.1, 2.0, "said twice")], phones: [(0, 0.1, "sp"), *tiers["phones"]], words: tiers["words"]}
    assert speaker_tiers(named) == ({speaker: (tiers["phones"], tiers["words"], [])}, [])
    assert speaker_tiers({phones: tiers["phones"]})[0] == {speaker: (tiers["phones"], [], [])}


@pytest.mark.parametrize(
    ("words", "vowels"),
    [
        ("Y UW1, B OY1", "UW1 OY1"),
        ("y uw, dh ax", "uw ax"),
        ("t y, ʃ aɪ̯ n, j ˈa͡ʊ, m ɐ̃w̃, i̯ aː˥", "y aɪ̯ ˈa͡ʊ ɐ̃w̃ aː˥"),
        ("y a, y o, m a y i, y e, k u y a", "a o i e u"),
        ("S 2: n @, f Y n f", "2: @ Y"),
    ],
)
def test_the_alphabet_decides_what_is_a_vowel(words, vowels):
    assert vowels_among(word.split() for word in words.split(", ")) == set(vowels.split())


def test_ipa_stress_may_stand_on_the_onset(measure, tmp_path):
    samples, _, tiers = say(["seated"])
    tiers["phones"] = [
        (a, b, new) for (a, b, _), new in zip(tiers["phones"], ["s", "iː˥", "ˈt", "y", "d"], strict=True)
    ]
    save(tmp_path / "rec/a", samples, tiers)
    assert [(row["vowel_class"], row["stress"]) for row in measure()] == [("iː", "0"), ("y", "1")]
    assert list(map(without_prosody, ["AH0", "ˌa", "a35", "a6", "3", "é"])) == ["AH", "a", "a", "a6", "3", "é"]


def test_each_speaker_is_read_from_their_own_channel_and_overlaps_are_marked(measure, tmp_path):
    (left, _, bob), (right, _, ana) = say(), say(voice=WOMAN)
    late = {name: [(a + 1.55, b + 1.55, text) for a, b, text in tier] for name, tier in ana.items()}
    tiers = {f"{who} - {name}": tier for who, own in (("bob", bob), ("ana", late)) for name, tier in own.items()}
    save(tmp_path / "rec/a", np.column_stack([np.pad(left, (0, 24800)), np.pad(right, (24800, 0))]), tiers)
    rows = measure()
    assert all((float(row["f0"]) > 160) == (row["speaker"] == "ana") for row in rows) and len(rows) == 10
    assert [(row["speaker"], row["vowel"]) for row in rows if row["overlap"] == "1"] == [("bob", "UW1"), ("ana", "IY1")]


def test_tracks_and_their_dct_agree(measure, tmp_path):
    samples, _, tiers = say(["B AY1 D"])
    save(tmp_path / "rec/a", samples, tiers)
    rows, shares = measure("--track", 10, "--dct", 6), np.arange(5, 100, 10)
    track = numbers(rows, *(f"f2_{share}" for share in shares))[0]
    coefficients = numbers(rows, *(f"f2_dct{order}" for order in range(6)))[0]
    np.testing.assert_allclose(np.cos(np.pi * np.outer(shares / 100, range(6))) @ coefficients, track, rtol=0.03)
    assert track[-2] - track[2] > 400


def test_consonants_have_praat_s_moments_and_intensity(measure, tmp_path):
    parselmouth = pytest.importorskip("parselmouth")
    samples, _, tiers = say()
    save(tmp_path / "rec/a", soxr.resample(samples, 16000, 22050), tiers, 22050)
    rows, sound = measure("--phones", "fricatives,T"), parselmouth.Sound(str(tmp_path / "rec/a.wav"))
    assert [row["vowel"] for row in rows] == ["S", "T", "F", "DH", "SH"] and not rows[0]["f1_50"] + rows[0]["f0"]
    for row in rows:
        span = float(row["start"]), float(row["end"])
        spectrum = sound.extract_part(*span, parselmouth.WindowShape.HANNING).to_spectrum()
        moments = [
            getattr(spectrum, f"get_{name}")(2)
            for name in ("centre_of_gravity", "standard_deviation", "skewness", "kurtosis")
        ]
        assert numbers([row], "cog", "spectral_sd", "skewness", "kurtosis")[0] == pytest.approx(moments, 0.01, 0.02)
        assert float(row["intensity"]) + 93.98 == pytest.approx(sound.extract_part(*span).get_intensity(), abs=0.2)


def test_excerpts_are_the_slices_of_the_whole():
    rng, whole = np.random.default_rng(0), np.arange(500, dtype=np.float32)
    for _ in range(50):
        blocks = np.split(whole, np.sort(rng.integers(0, 500, rng.integers(12))))
        bounds = [(first, first + rng.integers(120)) for first in np.sort(rng.integers(0, 560, 6))]
        for found, (first, last) in zip(excerpts(blocks, bounds), bounds, strict=True):
            np.testing.assert_array_equal(found, whole[first:last])


def test_textgrids_are_found_in_a_folder_that_mirrors_the_recordings(run, measure, tmp_path):
    for speaker, word in (("ana", "shoe"), ("bob", "father")):
        samples, _, tiers = say([word])
        save(tmp_path / "rec" / speaker / "1", samples, tiers)
        (tmp_path / "mfa" / speaker).mkdir(parents=True)
        shutil.move(tmp_path / "rec" / speaker / "1.TextGrid", tmp_path / "mfa" / speaker)
    assert "--textgrids" in run("measure", tmp_path / "rec", tmp_path / "t.csv", fails=True).stderr
    expected = [("ana", "shoe"), ("bob", "father"), ("bob", "father")]
    assert [(row["speaker"], row["word"]) for row in measure("--textgrids", tmp_path / "mfa")] == expected
    assert [row["word"] for row in measure("--textgrids", tmp_path / "mfa", source="rec/ana/1.wav")] == ["shoe"]


def test_bad_marks_are_named_and_the_rest_are_measured(run, tmp_path, caplog):
    samples, _, tiers = say(["shoe"])
    for name in "abc":
        save(tmp_path / "rec" / name, samples, tiers)
    save(tmp_path / "rec/long", samples, say()[2])
    save(tmp_path / "rec/sentence", samples, {"ana": [(0, 0.5, "a red shoe")]})
    run("measure", tmp_path / "rec", tmp_path / "t.csv")
    said = caplog.text
    assert "long.TextGrid: its marks reach" in said and "sentence.TextGrid: none of its tiers (ana)" in said
    assert [row["recording"] for row in table(tmp_path / "t.csv")] == ["a", "b", "c"]
    assert "TABLE is the CSV" in run("measure", tmp_path / "rec", tmp_path / "rec/a.TextGrid", fails=True).stderr


def relabel(source, target, label):
    """Shorten the first vowel, and give it this label. Returns its new marks."""
    duration, tiers = read_textgrid(source)
    at, (start, end, _) = next(each for each in enumerate(tiers["phones"]) if each[1][2][0] in "AEIOU")
    tiers["phones"][at] = round(start + 0.0123, 4), end, label
    write_textgrid(target, duration, tiers)
    return tiers["phones"][at]


def test_vowels_measures_corrections_and_keeps_them(run, trained, tmp_path, caplog):
    rec, out, lines = tmp_path / "rec/ana", tmp_path / "out", (trained / "test/text").read_text().splitlines()
    rec.mkdir(parents=True)
    for name, line in zip("abc", lines, strict=False):
        key, text = line.split(" ", 1)
        shutil.copy(trained / f"audio/test/{key.split('-')[0]}/{key}.wav", rec / f"{name}.wav")
        (rec / f"{name}.txt").write_text(text)
    run("align", rec, trained / "model", out, "--elan")
    grids, elan = out / "textgrids", out / "elan/c.eaf"
    relabel(grids / "a.TextGrid", rec / "a.TextGrid", "UH2")
    beside = relabel(grids / "b.TextGrid", rec / "b.TextGrid", "OY2")
    edited = relabel(grids / "a.TextGrid", grids / "a.TextGrid", "AW2")
    vowel = next(label for _, _, label in read_textgrid(grids / "c.TextGrid").tiers["phones"] if label[0] in "AEIOU")
    elan.write_text(elan.read_text().replace(f">{vowel}<", ">AE2<", 1))
    before = (grids / "a.TextGrid").read_bytes(), elan.read_bytes()

    def corrected(path):
        rows = [row for row in table(path) if row["stress"] == "2"]
        assert not any(row["confidence"] for row in rows)
        assert {row["speaker"] for row in rows} == {"ana"} and rows[-1]["vowel"] == "AE2"
        return [(float(row["start"]), float(row["end"]), row["vowel"]) for row in rows[:-1]]

    for _ in range(2):
        run("vowels", rec, trained / "model", out, "--elan")
        assert corrected(out / "vowels.csv") == [edited, beside]
    run("measure", rec, tmp_path / "t.csv", "--textgrids", grids)
    assert corrected(tmp_path / "t.csv") == [edited]
    run("measure", out, tmp_path / "all.csv")
    assert table(tmp_path / "all.csv") == table(out / "vowels.csv") and "it lacks" not in caplog.text
    assert f"did not use: `AW2` at {edited[0]:.2f} s" in caplog.text
    shutil.copy(grids / "a.TextGrid", copy := grids / "a_corrected.TextGrid")
    run("measure", out, tmp_path / "all.csv")
    assert "a_corrected.TextGrid: this is not used" in caplog.text
    copy.unlink()
    (rec / "c.txt").write_text(f"{text} {min({'ONE', 'TWO', 'FOUR', 'SIX', 'NINE'} - set(text.split()))}")
    run("vowels", rec, trained / "model", out)
    assert "c.eaf: it lacks" in caplog.text
    shutil.copytree(rec, tmp_path / "rec/bob", ignore=shutil.ignore_patterns("*.TextGrid"))
    for _ in range(2):  # the recordings are now called ana-a and so on
        run("vowels", tmp_path / "rec", trained / "model", out)
        assert corrected(out / "vowels.csv") == [edited, beside]
    assert ((grids / "a.TextGrid").read_bytes(), elan.read_bytes()) == before


def test_vowels_takes_every_option_of_align(run):
    def flags(stage):
        return {word for word in run(stage, "--help").output.split() if word.startswith("--")}

    assert flags("align") - flags("vowels") == {"--textgrids", "--no-textgrids"}


@pytest.mark.parametrize("quality", ["creaky", "whispered", "nasal", "noisy"])
def test_hard_vowels_are_measured_within_their_intervals(measure, tmp_path, quality):
    samples, truth, tiers = say(tuple(WORDS) * 2, quality=quality)
    noise = np.random.default_rng(1).normal(0, samples.std() / 5, len(samples))
    save(tmp_path / "rec/a", samples + noise * (quality == "noisy"), tiers)
    rows = measure()
    wanted = truth[(50 * numbers(rows, "start", "end").sum(axis=1)).astype(int), :2]
    errors = np.abs(numbers(rows, "f1_50", "f2_50") - wanted)
    assert np.median(errors / wanted) < 0.05 and np.mean(errors < 2.5 * numbers(rows, "f1_sd_50", "f2_sd_50")) >= 0.8
    assert quality != "whispered" or not any(row["f0_50"] for row in rows)


def test_sounds_that_are_no_vowels_have_no_formants(measure, tmp_path):
    samples, _, tiers = say()
    clock, noise = np.arange(len(samples)) / 16000, np.random.default_rng(0).normal(0, 0.05, len(samples))
    sounds = {
        "silence": 0 * noise,
        "hiss": noise,
        "rumble": np.convolve(noise, 0.95 ** np.arange(200) / 5, "same") * np.sin(9 * clock) ** 2,
        "hum": 0.3 * np.sin(2 * np.pi * 60 * clock) ** 3 + noise / 100,
        "beep": 0.3 * np.sin(2 * np.pi * 440 * clock),
    }
    for name, sound in sounds.items():
        save(tmp_path / "rec" / name, sound, tiers)
    save(tmp_path / "rec/ended", samples[: int(16000 * tiers["phones"][1][1])], {"phones": tiers["phones"][3:4]})
    rows = measure()
    assert len(rows) == 26 and np.isnan(numbers(rows, "f1_20", "f1_50", "f2_50", "f3_80")).all()


def test_a_mislabelled_token_keeps_its_values_and_is_marked(measure, tmp_path):
    samples, _, tiers = say(["S IY1 T"] * 8 + ["F AA1 T"])
    save(tmp_path / "rec/a", samples, tiers)
    right = measure()
    tiers["phones"] = [(start, end, label.replace("AA", "IY")) for start, end, label in tiers["phones"]]
    save(tmp_path / "rec/a", samples, tiers)
    wrong, names = measure(), [f"f{k}_{point}" for k in (1, 2, 3) for point in (20, 50, 80)]
    np.testing.assert_array_equal(numbers(wrong, *names), numbers(right, *names))
    assert [row["outlier"] for row in wrong] == ["0"] * 8 + ["1"]


def test_the_label_tells_which_resonance_is_which(measure, tmp_path):
    """The microphone has a resonance of its own, which can pass for a formant."""
    samples, truth, tiers = say(["F AA1 T", "S EY1 T", "S IY1 T", "F AH1 T"] * 2, WOMAN)
    hertz = np.fft.rfftfreq(len(samples), 1 / 16000)
    samples = np.fft.irfft(np.fft.rfft(samples) * (1 + 40 / (1 + ((hertz - 1100) / 80) ** 2)), len(samples))
    save(tmp_path / "rec/a", 0.6 * samples / np.abs(samples).max(), tiers)
    faults = []
    for source in ("tracker", "joint"):
        rows = measure("--source", source)
        wanted = truth[(50 * numbers(rows, "start", "end").sum(axis=1)).astype(int), :2]
        faults.append(np.sum(~(np.abs(np.log(numbers(rows, "f1_50", "f2_50") / wanted)) < 0.25)))
    assert faults[1] < faults[0]


def test_real_vowels_are_given_and_accurate(corpus, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "tools/benchmark")
    import measuring

    reference = measuring.read_reference(corpus("hillenbrand"))
    keys = [key for key in reference if key[1:3] == "01"]
    folder = measuring.join_hillenbrand(corpus("hillenbrand"), keys, tmp_path / "rec", measuring.noisy)
    hertz = measuring.values(measuring.measure(folder, points=measuring.POINTS, speaker="file"), measuring.POINTS)
    assert np.isfinite(hertz).all() and np.nanmean(np.abs(hertz - [reference[key][:, 1:] for key in keys])) < 38
