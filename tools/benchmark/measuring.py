"""`mlseg measure` from human marks: its errors, its intervals, what it leaves empty, and new-fave beside it.

CORPORA holds `hillenbrand`; `timit-sample`, with SPEAKER/ID.flac, .wrd and .phn; and `voxangeles`, with
LANGUAGE/ID.flac and a TextGrid called ID.marks.
"""

import os
import subprocess
import tempfile
from collections import defaultdict
from itertools import groupby, pairwise
from pathlib import Path

import click
import numpy as np
import soundfile
from _hillenbrand import GROSS, GROUPS, INTERVAL, SNR_DB, narrowed, noisy, read_reference, read_spans
from _shared import EXISTING, MLSEG, header, read_rows, row, run, slashed

from mlseg import stages
from mlseg.formants.examples import any_voice, colouring, with_quality
from mlseg.formants.rules import RULES, apply_rules
from mlseg.formants.waveform import synthesise
from mlseg.formats.textgrid import read_textgrid, write_textgrid
from mlseg.language.vowels import is_vowel

RATE = 16000
POINTS = tuple(range(10, 90, 10))  # where Hillenbrand's measurements are
LABELS = {
    **{"ae": "AE", "ah": "AA", "aw": "AO", "eh": "EH", "er": "ER", "ei": "EY"},
    **{"ih": "IH", "iy": "IY", "oa": "OW", "oo": "UH", "uh": "AH", "uw": "UW"},
}
SCORES = ("Error by formant, Hz", "Mean", "Gross, %", "Given, %", "Within the 90% interval, %")


def save(stem, samples, tiers, rate=RATE):
    stem.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(stem.with_suffix(".wav"), 0.9 * samples / max(np.abs(samples).max(), 1e-9), rate)
    write_textgrid(stem.with_suffix(".TextGrid"), len(samples) / rate, tiers)


def measure(folder, **options):
    table = folder.with_suffix(".csv")
    stages.measure(folder, table, jobs=1, **options)
    return read_rows(table)


def values(rows, points, kind=""):
    """(tokens, points, 3)."""
    return np.array([[[float(each[f"f{k}{kind}_{p}"] or "nan") for k in (1, 2, 3)] for p in points] for each in rows])


def scores(truth, hertz, deviations=None):
    """The cells under `SCORES`."""
    errors, pooled = np.abs(hertz - truth), (0, 1)
    given, means = np.isfinite(errors).sum(pooled), np.nanmean(errors, pooled)
    inside = "" if deviations is None else slashed(100 * (errors <= INTERVAL * deviations).sum(pooled) / given, ".0f")
    gross, share = (errors > GROSS * truth).sum() / given.sum(), given.sum() / np.isfinite(truth).sum()
    return slashed(means, ".1f"), f"{means.mean():.1f}", f"{100 * gross:.2f}", f"{100 * share:.1f}", inside


def join_hillenbrand(corpus, keys, folder, change=None):
    """One recording and TextGrid for each speaker, since new-fave takes a speaker's vowels from one file."""
    spans = read_spans(corpus)
    for speaker, own in groupby(keys, lambda key: key[:3]):
        parts, tiers, offset = [], defaultdict(list), 0.0
        for key in own:
            samples, rate = soundfile.read(corpus / f"audio/{key}.flac")
            samples, rate = change(samples, rate, key) if change else (samples, rate)
            parts.append(samples := samples[: len(samples) - len(samples) % (rate // 100)])
            edges = offset + np.array([0, *spans[key], len(samples) / rate]).clip(max=len(samples) / rate)
            labels, offset = ("HH", f"{LABELS[key[3:]]}1", "D"), edges[-1]
            tiers["words"].append((edges[0], edges[-1], key))
            tiers["phones"] += [(*span, label) for span, label in zip(pairwise(edges), labels, strict=True)]
        save(folder / speaker, np.concatenate(parts), tiers, rate)
    return folder


def accuracy(corpus, scratch):
    reference = read_reference(corpus)
    speakers, truth = sorted({key[:3] for key in reference}), np.array(list(reference.values()))[..., 1:]
    subsets = {name: [each for each in speakers if each[0] == letter] for name, letter in GROUPS.items()}
    halves = {"development half": speakers[::2], "other half": speakers[1::2]}
    clean, rough = (
        join_hillenbrand(corpus, reference, scratch / name, change) for name, change in (("a", None), ("b", noisy))
    )
    print(header("Hillenbrand", *SCORES))
    for title, folder, source, parts, formants in (
        ("clean", clean, "joint", subsets | halves, 3),
        ("clean, `--source tracker`", clean, "tracker", {}, 3),
        (f"white noise, {SNR_DB} dB SNR", rough, "joint", halves, 3),
        (f"white noise, {SNR_DB} dB SNR, `--source tracker`", rough, "tracker", {}, 3),
        ("8 kHz, F1 and F2", join_hillenbrand(corpus, reference, scratch / "c", narrowed), "joint", {}, 2),
    ):
        rows = measure(folder, points=POINTS, speaker="file", source=source)
        arrays = [each[..., :formants] for each in (truth, values(rows, POINTS), values(rows, POINTS, "_sd"))]
        print(row(title, *scores(*arrays)), flush=True)
        for name, chosen in parts.items():
            print(row(f"- {name}", *scores(*(each[[key[:3] in chosen for key in reference]] for each in arrays))))

    # The middle 50 ms of each vowel, with all the rest of the word turned down by 60 dB.
    for key, (start, end) in read_spans(corpus).items():
        samples, middle = soundfile.read(corpus / f"audio/{key}.flac")[0], (start + end) / 2
        gate = np.interp(np.abs(np.arange(len(samples)) / RATE - middle), (0.02, 0.03), (1, 0.001))
        save(
            scratch / "d" / key[:3] / key,
            samples * gate,
            {"phones": [(middle - 0.025, middle + 0.025, LABELS[key[3:]])]},
        )
    rows = measure(scratch / "d")
    print(row("cut to 50 ms", *scores(truth[:, 4:5], values(rows, [50]), values(rows, [50], "_sd"))))


def recordings(corpus):
    """Each speaker's folder and file, the samples and their rate, and the human marks."""
    for audio in sorted(corpus.glob("*/*.flac")):
        if audio.with_suffix(".marks").exists():
            tiers = read_textgrid(audio.with_suffix(".marks")).tiers
        else:
            lines = {
                name: audio.with_suffix(end).read_text().splitlines()
                for name, end in (("words", ".wrd"), ("phones", ".phn"))
            }
            tiers = {
                name: [(int(a) / RATE, int(b) / RATE, c) for a, b, c in map(str.split, own)]
                for name, own in lines.items()
            }
        yield Path(audio.parent.name, audio.stem), *soundfile.read(audio), tiers


def coverage(corpora, scratch):
    """The same marks are also laid over sounds that have no vowels."""
    rng = np.random.default_rng(0)

    def noise(count, slope):
        return np.fft.irfft(
            np.fft.rfft(rng.standard_normal(count)) * (np.arange(count // 2 + 1) + 20.0) ** slope, count
        )

    sounds = {
        "digital silence": np.zeros,
        "white noise": lambda count: noise(count, 0),
        "pink noise": lambda count: noise(count, -0.5),
        "bursts of brown noise": lambda count: noise(count, -1) * (1.01 + np.sin(np.arange(count) / 600)) ** 2,
        "mains hum": lambda count: np.sin(np.arange(count) * np.pi / 160) ** 3 + 0.003 * noise(count, 0),
    }
    print(header("Marks", "Audio", "Vowels of 50 ms or more", "With F1 and F2 at 50%, %", "At 20, 50 and 80%, %"))
    for name, others in (("timit-sample", sounds), ("voxangeles", {})):
        for title, sound in {"as recorded": None, **others}.items():
            folder = scratch / f"{name} {title}"
            for stem, samples, rate, tiers in recordings(corpora / name):
                save(folder / stem, sound(len(samples)) if sound else samples, tiers, rate)
            rows = [each for each in measure(folder) if float(each["duration"]) >= 0.05]
            given = np.isfinite(values(rows, (20, 50, 80))[..., :2]).all(axis=2)
            print(
                row(name, title, len(rows), f"{100 * given[:, 1].mean():.1f}", f"{100 * given.all(axis=1).mean():.1f}")
            )


def pull(corpora, scratch):
    """What the speaker's other tokens do to a token, with the true labels and with every tenth one wrong."""
    rng = np.random.default_rng(0)
    print(
        header("Marks", "Wrong labels", "F1 or F2 moved by 10%", "Clear", "Clear, and moved at all", "Spread kept, %")
    )
    for name in ("timit-sample", "voxangeles"):
        for stem, samples, rate, tiers in recordings(corpora / name):
            save(scratch / name / stem, samples, tiers, rate)
        right, alone = measure(scratch / name), measure(scratch / name, source="tracker")
        labels = {
            speaker: [each["vowel"] for each in own] for speaker, own in groupby(right, lambda each: each["speaker"])
        }
        for stem, samples, rate, tiers in recordings(corpora / name):
            tiers["phones"] = [
                (a, b, rng.choice(labels[stem.parent.name]) if is_vowel(label) and rng.random() < 0.1 else label)
                for a, b, label in tiers["phones"]
            ]
            write_textgrid(scratch / name / stem.with_suffix(".TextGrid"), len(samples) / rate, tiers)
        wrong = measure(scratch / name)
        hertz, hertz_alone, hertz_wrong = (values(rows, [50])[:, 0, :2] for rows in (right, alone, wrong))
        is_clear = (values(alone, (20, 50, 80), "_sd") < (0.08, 0.04, 0.022) * values(alone, (20, 50, 80))).all((1, 2))
        is_wrong = np.array([one["vowel"] != other["vowel"] for one, other in zip(right, wrong, strict=True)])
        moved = ~(np.abs(hertz_wrong - hertz_alone) < 1).all(axis=1)
        classes = np.array([f"{each['speaker']} {each['vowel']}" for each in right])[is_clear]
        spreads = [
            np.sqrt(
                np.nansum([np.var(each[is_clear][classes == own], 0) * sum(classes == own) for own in set(classes)], 0)
            )
            for each in (hertz, hertz_alone)
        ]
        far = (np.abs(hertz_wrong / hertz_alone - 1) > 0.1).any(axis=1)
        counts = (
            is_wrong.sum(),
            (is_wrong & far).sum(),
            (is_wrong & is_clear).sum(),
            (is_wrong & is_clear & moved).sum(),
        )
        print(row(name, *counts, slashed(100 * spreads[0] / spreads[1], ".1f")))


def connected(corpus, scratch):
    """Synthetic speech has true formants. For real speech, the values from the clean recording stand in for them."""
    points, vowels = (20, 50, 80), [phone for phone in RULES if is_vowel(phone)]
    consonants = [phone for phone in RULES if phone not in vowels and phone != "SIL"]
    print(header("Connected speech", *SCORES))
    for quality in ("plain", "creaky", "nasal", "whispered"):
        rng, truth = np.random.default_rng(1), []
        for speaker in range(24):
            phones = ["SIL", *np.ravel([rng.choice(consonants, 30), rng.choice(vowels, 30)], "F"), "SIL"]
            durations, voice = rng.integers(5, 16, len(phones)), any_voice(rng)
            controls = apply_rules(phones, durations, voice, rng.lognormal(0, (0.07, 0.06, 0.04), (len(phones), 3)))
            controls, voice = with_quality(controls, voice, quality, rng)
            samples = synthesise(controls, voice, rng)
            gain = np.interp(np.linspace(0, 1, len(samples) // 2 + 1), np.linspace(0, 1, 3201), colouring(voice, rng))
            samples = np.fft.irfft(np.fft.rfft(samples) * 10 ** (gain / 40))
            marks = [(a, b, phone) for (a, b), phone in zip(pairwise(np.cumsum([0, *durations])), phones, strict=True)]
            at = np.array([[a + (b - a) * p / 100 - 0.5 for p in points] for a, b, phone in marks if phone in vowels])
            truth.append(np.dstack([np.interp(at, np.arange(len(f)), f) for f in controls.formants.T[:3]]))
            samples += rng.normal(0, samples.std() / 200, len(samples))
            save(scratch / quality / f"{speaker:02}", samples, {"phones": [(a / 100, b / 100, c) for a, b, c in marks]})
        rows = measure(scratch / quality, speaker="file")
        print(
            row(
                f"synthetic, {quality}",
                *scores(np.concatenate(truth), values(rows, points), values(rows, points, "_sd")),
            )
        )

    def in_a_room(samples, rate, _key):
        """The echo is 6 dB below the direct sound, and dies away by 60 dB in 0.4 s."""
        echo = rng.standard_normal(rate // 2) * 10 ** (-3 * np.arange(rate // 2) / (0.4 * rate))
        size = len(samples) + len(echo)
        heard = np.fft.irfft(
            np.fft.rfft(samples, size) * (1 + np.fft.rfft(echo / np.linalg.norm(echo) / 2, size)), size
        )
        return heard[: len(samples)], rate

    for title, change in (("", None), (f"white noise, {SNR_DB} dB SNR", noisy), ("in a room", in_a_room)):
        for stem, samples, rate, tiers in recordings(corpus):
            save(scratch / f"timit {title}" / stem, change(samples, rate, str(stem))[0] if change else samples, tiers)
        rows = measure(scratch / f"timit {title}")
        if change is None:
            clean = values(rows, points)
        else:
            print(row(f"TIMIT, {title}", *scores(clean, values(rows, points), values(rows, points, "_sd"))))


def beside_new_fave(corpus, scratch, program, step):
    reference = read_reference(corpus)
    speakers = sorted({key[:3] for key in reference})[::step]
    keys = [key for key in reference if key[:3] in speakers]
    folder, truth = (
        join_hillenbrand(corpus, keys, scratch / "joined"),
        np.array([reference[key][:, 1:] for key in keys]),
    )
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    quiet = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | {"LOKY_MAX_CPU_COUNT": "1"},
    }
    ours = [*MLSEG, "measure", folder, scratch / "ours.csv", "--speaker", "file", "--jobs", 1]
    ours += ["--points", ",".join(map(str, POINTS))]
    run(ours, **quiet)  # compiles the kernels, if need be
    cost, rows = run(ours, **quiet), read_rows(scratch / "ours.csv")
    other = run([program, "corpus", folder, "--speakers", "all", "--destination", scratch / "fave"], **quiet)
    print(header(f"{len(keys)} vowels, one core", *SCORES[:-1], "CPU, s", "Memory, MB"))
    print(row("mlseg", *scores(truth, values(rows, POINTS))[:-1], cost.cpu, cost.megabytes))
    tracks = defaultdict(list)
    for frame in (each for table in (scratch / "fave").glob("*_tracks.csv") for each in read_rows(table)):
        tracks[frame["word"].lower()].append(frame)
    for title, kind in (("new-fave", ""), ("new-fave, smoothed tracks", "_s")):
        hertz = np.full(truth.shape, np.nan)
        for found, each in zip(hertz, rows, strict=True):
            if frames := tracks[each["word"]]:
                track = np.array(
                    [
                        [float(frame[f"{name}"] or "nan") for name in ("time", *(f"F{k}{kind}" for k in (1, 2, 3)))]
                        for frame in frames
                    ]
                )
                at = float(each["start"]) + np.array(POINTS) / 100 * float(each["duration"])
                found[:] = np.transpose([np.interp(at, track[:, 0], column) for column in track.T[1:]])
        print(row(title, *scores(truth, hertz)[:-1], other.cpu, other.megabytes))


@click.command(help=__doc__)
@click.option("--corpora", envvar="MLSEG_CORPORA", required=True, type=EXISTING)
@click.option(
    "--only", type=click.Choice(["accuracy", "coverage", "pull", "connected", "new-fave"]), help="One section."
)
@click.option("--new-fave", type=click.Path(exists=True), help="Its `fave-extract`, in an environment of its own.")
@click.option("--step", default=1, help="Beside new-fave, take one of Hillenbrand's speakers in so many.")
def main(corpora, only, new_fave, step):
    if only == "new-fave" and not new_fave:
        raise click.UsageError("name its program with --new-fave")
    sections = {
        "accuracy": lambda scratch: accuracy(corpora / "hillenbrand", scratch),
        "coverage": lambda scratch: coverage(corpora, scratch),
        "pull": lambda scratch: pull(corpora, scratch),
        "connected": lambda scratch: connected(corpora / "timit-sample", scratch),
        "new-fave": lambda scratch: new_fave and beside_new_fave(corpora / "hillenbrand", scratch, new_fave, step),
    }
    for name in [only] if only else sections:
        with tempfile.TemporaryDirectory() as scratch:
            sections[name](Path(scratch))


if __name__ == "__main__":
    main()
