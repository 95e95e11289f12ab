"""Reads the human measurements of Hillenbrand's /hVd/ words.

The folder has audio/ID.flac, formants.csv (utt,time,f1,f2,f3) and vowels.csv (utt,speaker,word,start,end). An id
starts with its speaker, such as m01, whose letter stands for man, woman, boy or girl.
"""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import soxr
from _shared import read_rows

INTERVAL = 1.645  # standard deviations each side of a Gaussian's mean that hold 90% of it
GROUPS = {"men": "m", "women": "w", "boys": "b", "girls": "g"}
GROSS = 0.2  # an error of more than this share of the formant's frequency
SNR_DB = 15


def read_reference(folder: Path) -> dict[str, np.ndarray]:
    """For each utterance, rows of time, F1, F2 and F3, with NaN where a formant was not measurable."""
    points = defaultdict(list)
    for point in read_rows(folder / "formants.csv"):
        points[point["utt"]].append([float(point[name] or "nan") for name in ("time", "f1", "f2", "f3")])
    return {key: np.array(points[key]) for key in sorted(points)}


def read_spans(folder: Path) -> dict[str, tuple[float, float]]:
    """For each utterance, the start and end of its vowel in seconds."""
    return {mark["utt"]: (float(mark["start"]), float(mark["end"])) for mark in read_rows(folder / "vowels.csv")}


def narrowed(samples, rate, _key):
    return soxr.resample(samples, rate, 8000), 8000


def noisy(samples, rate, key):
    noise = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(len(samples))
    return samples + noise * samples.std() * 10 ** (-SNR_DB / 20), rate
