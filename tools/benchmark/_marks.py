"""The human marks of timit-sample and voxangeles, and how aligned boundaries are matched with them.

Each corpus has a folder for each speaker or language. The *fitted* half is TIMIT's first four speakers, and
VoxAngeles's first, third, fifth... languages. No setting was chosen on the *other* half.
"""

import shutil
import unicodedata
from collections import defaultdict
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg import stages
from mlseg.formats.textgrid import read_textgrid

TIMIT_RATE = 16000
# TIMIT's labels that a dictionary lacks, and the releases that go with each closure.
BROADER = {
    "ah": "ax ax-h",
    "ih": "ix",
    "er": "axr",
    "uw": "ux",
    "hh": "hv",
    "l": "el",
    "m": "em",
    "n": "en nx",
    "ng": "eng",
}
RELEASES = {"bcl": "b", "dcl": "d jh", "gcl": "g", "pcl": "p", "tcl": "t ch", "kcl": "k"}


class Recording(NamedTuple):
    name: str  # as `align` calls it
    audio: Path
    words: list
    phones: list


def _timit_tier(path):
    rows = map(str.split, path.read_text().splitlines())
    return [(int(start) / TIMIT_RATE, int(end) / TIMIT_RATE, label) for start, end, label in rows]


def _timit_phones(path):
    """A stop is its closure and release together, and a glottal stop belongs to the phone after it."""
    broader = {label: name for name, labels in BROADER.items() for label in labels.split()}
    broader |= {closure: releases[0] for closure, releases in RELEASES.items()}
    tier, phones = _timit_tier(path), []
    for before, (start, end, label) in zip(["", *(row[2] for row in tier)], tier, strict=False):
        if label not in ("h#", "pau", "epi"):
            if before == "q" or label in RELEASES.get(before, "").split():
                start = phones.pop()[0]
            phones.append((start, end, broader.get(label, label)))
    return phones


def is_timit(corpus):
    return any(corpus.glob("*/*.phn"))


def read_half(corpus, fitted):
    folders, recordings = sorted(path for path in corpus.iterdir() if path.is_dir()), []
    if is_timit(corpus):
        for path in (
            path for folder in (folders[:4] if fitted else folders[4:]) for path in sorted(folder.glob("*.phn"))
        ):
            tiers = _timit_tier(path.with_suffix(".wrd")), _timit_phones(path)
            recordings.append(Recording(f"{path.parent.name}-{path.stem}", path.with_suffix(".flac"), *tiers))
        return recordings
    for path in (path for folder in folders[not fitted :: 2] for path in sorted(folder.glob("*.marks"))):
        tiers = read_textgrid(path).tiers
        recordings.append(Recording(path.stem, path.with_suffix(".flac"), tiers["words"], tiers["phones"]))
    return recordings


def read_ctms(folder):
    """The words and the phones of each recording."""
    both = defaultdict(list), defaultdict(list)
    for tiers, name in zip(both, ("words.ctm", "phones.ctm"), strict=True):
        for key, _, start, length, label, *_ in map(str.split, (folder / name).read_text("utf-8").splitlines()):
            tiers[key].append((float(start), float(start) + float(length), label))
    return both


def copy_out(recordings, folder, suffixes=(".flac", ".txt")):
    """Without their marks."""
    for recording in recordings:
        (own := folder / recording.audio.parent.name).mkdir(parents=True, exist_ok=True)
        for suffix in suffixes:
            shutil.copyfile(recording.audio.with_suffix(suffix), own / f"{recording.name}{suffix}")


def align_half(corpus, recordings, work, **options):
    """TIMIT with `english`; each language of VoxAngeles alone, with `any` and the corpus's lexicon."""
    shutil.rmtree(work, ignore_errors=True)
    copy_out(recordings, work / "audio")
    if is_timit(corpus):
        stages.align(work / "audio", "english", work / "aligned", textgrids=False, **options)
    for folder in () if is_timit(corpus) else sorted((work / "audio").iterdir()):
        lexicon = corpus.with_name("voxangeles-lexicon.txt")
        stages.align(folder, "any", work / "aligned", lexicon=lexicon, textgrids=False, **options)
    return read_ctms(work / "aligned")


def _plain(label):
    return unicodedata.normalize("NFC", label).lower().strip('012.,;:?!"')


def _same_runs(first, second):
    blocks = SequenceMatcher(None, *([_plain(label) for label in each] for each in (first, second)), False)
    return [[(a + n, b + n) for n in range(size)] for a, b, size in blocks.get_matching_blocks()]


def _with_pauses(tier):
    """The starts and labels of its intervals, and of the pauses before, between and after them."""
    starts, labels = [0.0], [""]
    for at, (start, end, label) in enumerate(tier):
        if at and start < starts[-1] + 0.001:
            del starts[-1], labels[-1]
        starts += [start, end]
        labels += [label, ""]
    return starts, labels


def matched_phones(marked, aligned):
    """The aligned phones' starts and labels; and for each start between the same two phones as a mark, that mark."""
    (marks, names), (starts, labels) = _with_pauses(marked), _with_pauses(aligned)
    return starts, labels, [(ours, marks[theirs]) for run in _same_runs(names, labels) for theirs, ours in run[1:]]


def errors(recordings, words, phones):
    """For word edges and for phone boundaries: the absolute errors in ms, and the share that could be scored."""
    of_words, of_phones, totals = [], [], np.zeros(2)
    for name, _, true_words, true_phones in recordings:
        found = words.get(name, [])
        runs = _same_runs(*([label for *_, label in tier] for tier in (true_words, found)))
        of_words += [found[b][edge] - true_words[a][edge] for run in runs for a, b in run for edge in (0, 1)]
        starts, _, pairs = matched_phones(true_phones, phones.get(name, []))
        of_phones += [starts[at] - mark for at, mark in pairs]
        totals += 2 * len(true_words), len(_with_pauses(true_phones)[0]) - 1
    return [(1000 * np.abs(own), len(own) / total) for own, total in zip((of_words, of_phones), totals, strict=True)]
