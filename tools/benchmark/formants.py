"""Compare `mlseg formants` with Praat's Burg analysis and fasttrackpy.

Needs mlseg's `peers` extra, and a folder of corpora that holds `hillenbrand` (for accuracy) and `an4` (for speed).
`hillenbrand` has audio/ID.flac, formants.csv (utt,time,f1,f2,f3) and vowels.csv (utt,speaker,word,start,end); an id
starts with its speaker, such as m01, whose letter stands for man, woman, boy or girl.
"""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import soundfile
from _hillenbrand import GROSS, GROUPS, INTERVAL, SNR_DB, narrowed, noisy, read_reference, read_spans
from _shared import EXISTING, MLSEG, header, row, run, slashed

from mlseg import stages
from mlseg.features.cepstra import frame_times
from mlseg.formants.inverse import INVERSE_MAPS
from mlseg.formats.archive import read_archive

PRAAT_PROGRAM = """import sys, parselmouth
for line in open(sys.argv[1]):
    parselmouth.Sound(line.rstrip("\\n").split(" ", 1)[1]).to_formant_burg(time_step=0.01)
"""
# A child's peak memory counts its parent's, so a small process of its own starts it.
MEMORY_PROGRAM = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def altered(files, change, folder):
    folder.mkdir()
    for file in files:
        samples, rate = change(*soundfile.read(file), file.stem)
        soundfile.write(folder / f"{file.stem}.wav", 0.9 * samples / np.abs(samples).max(), rate)
    return [folder / f"{file.stem}.wav" for file in files]


def run_mlseg(files, inverse_map="network"):
    """Each tracker gives, for each utterance, times and columns: F1 to F3, then their deviations if it has them."""
    with tempfile.TemporaryDirectory() as folder:
        stages.formants(*files, out=folder, inverse_map=inverse_map, jobs=1)
        tables = read_archive(Path(folder) / "formants.ark")
        return {key: (frame_times(len(table)), table[:, [0, 1, 2, 4, 5, 6]]) for key, table in tables}


def run_praat(files, ceilings=None, count=5):
    import parselmouth
    from parselmouth.praat import call

    tracks = {}
    for file in files:
        ceiling = ceilings[file.stem[0]] if ceilings else 5500
        formant = parselmouth.Sound(str(file)).to_formant_burg(0.01, count, ceiling)
        values = np.array([call(formant, "To Matrix", k).values[0] for k in (1, 2, 3)]).T
        tracks[file.stem] = formant.xs(), np.where(values > 0, values, np.nan)
    return tracks


def run_fasttrack(files, folder):
    import fasttrackpy

    spans = read_spans(folder)
    tracks = {}
    for file in files:
        start, end = spans[file.stem]
        with np.errstate(invalid="ignore"):
            winner = fasttrackpy.process_audio_file(file, xmin=start, xmax=end).winner
        tracks[file.stem] = start + winner.time_domain, winner.smoothed_formants[:3].T
    return tracks


def sample_at(points, times, track):
    known = np.isfinite(track)
    return np.interp(points, times[known], track[known]) if known.any() else np.zeros(len(points))


def measure(tracks, reference, formants=3):
    """Each formant's mean error; the share of gross errors; and each formant's share within its interval, if any."""
    truth = np.concatenate([points[:, 1 : formants + 1] for points in reference.values()])
    found = np.concatenate(
        [
            np.transpose([sample_at(points[:, 0], tracks[key][0], column) for column in tracks[key][1].T])
            for key, points in reference.items()
        ]
    )
    errors, known = np.abs(found[:, :formants] - truth), np.isfinite(truth)
    deviations = found[:, 3 : 3 + formants]
    inside = (errors <= INTERVAL * deviations).sum(axis=0) / known.sum(axis=0) if deviations.size else []
    return np.nanmean(errors, axis=0), (errors > GROSS * truth).sum() / known.sum(), inside


def score(name, tracks, reference, formants=3):
    means, gross, inside = measure(tracks, reference, formants)
    cells = slashed(means, ".1f"), f"{means.mean():.1f}", f"{100 * gross:.2f}", slashed(100 * np.array(inside), ".1f")
    print(row(name, *cells), flush=True)


def heading(title):
    print(header(title, "Error by formant, Hz", "Mean", "Gross, %", "Within the 90% interval, %"))


def accuracy(folder, scratch):
    if not find_spec("fasttrackpy"):
        raise click.ClickException("this needs fasttrackpy: pip install --ignore-requires-python fasttrackpy")
    reference = read_reference(folder)
    files = [folder / "audio" / f"{key}.flac" for key in reference]
    speakers = sorted({key[:3] for key in reference})
    ours, praat = run_mlseg(files), run_praat(files)
    heading("Clean, 16 kHz")
    score("mlseg (network)", ours, reference)
    for name in list(INVERSE_MAPS)[1:]:
        score(f"mlseg, {name}", run_mlseg(files, name), reference)
    score("Praat, defaults", praat, reference)
    score("Praat, told the group", run_praat(files, {"m": 5000, "w": 5500, "b": 6500, "g": 6500}), reference)
    score("fasttrackpy, told the vowel's span", run_fasttrack(files, folder), reference)

    heading("By speaker")
    subsets = {name: [speaker for speaker in speakers if speaker[0] == letter] for name, letter in GROUPS.items()}
    for name, chosen in (subsets | {"development half": speakers[::2], "other half": speakers[1::2]}).items():
        part = {key: points for key, points in reference.items() if key[:3] in chosen}
        score(f"mlseg, {name}", ours, part)
        score(f"Praat, {name}", praat, part)

    narrow = altered(files, narrowed, scratch / "narrow")
    heading("8 kHz, F1 and F2")
    score("mlseg", run_mlseg(narrow), reference, 2)
    score("Praat, defaults", run_praat(narrow), reference, 2)
    score("Praat, 4 formants below 4,000 Hz", run_praat(narrow, dict.fromkeys("mwbg", 4000), 4), reference, 2)

    rough = altered(files, noisy, scratch / "noisy")
    heading(f"White noise, {SNR_DB} dB SNR")
    score("mlseg", run_mlseg(rough), reference)
    score("Praat, defaults", run_praat(rough), reference)


def timed(command):
    return run(command, stderr=subprocess.DEVNULL, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}).wall


def speed(folder, scratch, repeats):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    files = sorted(path for path in folder.absolute().rglob("*") if path.suffix in (".wav", ".flac"))
    seconds = sum(soundfile.info(file).duration for file in files)
    (scratch / "wav.scp").write_text("".join(f"{file.stem} {file}\n" for file in files))
    mlseg = [*MLSEG, "formants", "--jobs", "1"]
    timed([*mlseg, files[0], "--out", scratch / "compiled"])
    commands = {"mlseg": [*mlseg, scratch], "Praat": [sys.executable, "-c", PRAAT_PROGRAM, scratch / "wav.scp"]}
    best = np.min([[timed(command) for command in commands.values()] for _ in range(repeats)], axis=0)
    print(header(f"{seconds / 60:.0f} minutes, one core", "Whole process, s", "x real time", "x Praat"))
    for name, taken in zip(commands, best, strict=True):
        print(row(name, f"{taken:.2f}", f"{seconds / taken:.0f}", f"{best[-1] / taken:.1f}"))

    with soundfile.SoundFile(scratch / "hour.wav", "w", 16000, 1) as hour:
        while hour.frames < 3600 * 16000:
            hour.write(soundfile.read(files[hour.frames % len(files)], dtype="int16")[0])
    command = [*mlseg, scratch / "hour.wav", "--out", scratch / "hour", "--csv", scratch / "hour.csv"]
    peak = subprocess.run([sys.executable, "-c", MEMORY_PROGRAM, *command], check=True, capture_output=True).stdout
    print(f"\nAn hour in one file, to an archive and CSV: {int(peak) / 1e6:.0f} MB at the peak.")


@click.command(help=__doc__)
@click.option("--corpora", envvar="MLSEG_CORPORA", required=True, type=EXISTING)
@click.option("--only", type=click.Choice(["accuracy", "speed"]), help="Run one section; speed includes memory.")
@click.option("--repeats", default=2, show_default=True, help="Timings of each program; the best is shown.")
def main(corpora, only, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        if only != "speed":
            accuracy(corpora / "hillenbrand", Path(scratch))
        if only != "accuracy":
            speed(corpora / "an4", Path(scratch), repeats)


if __name__ == "__main__":
    main()
