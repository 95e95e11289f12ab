"""Fit the numbers in `mlseg.alignment.conventions.RULES` to human marks, and print them.

CORPORA has timit-sample and voxangeles. Only their fitted halves are read. The two count equally.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

sys.path.insert(0, str(Path(__file__).with_name("benchmark")))

from _marks import align_half, matched_phones, read_half

from mlseg.alignment.conventions import RULES, default_conventions, terms_of
from mlseg.alignment.placing import in_order
from mlseg.alignment.sharpening import Passage, as_phones, frames_of
from mlseg.features.audio import read_audio, utterances_from_files
from mlseg.features.fine_spectra import RATE, STEP
from mlseg.nn.optimisers import compass_search

STEPS = {"reach": 20.0, "shift": 4.0, "balance": 0.2, "return": 0.2}
BOUNDS = {"reach": (10, 300), "shift": (-60, 60), "balance": (0, 0.8), "return": (0, 0.8)}
PRIOR = 0.002  # ms of mean error for each step from zero, so that a rare boundary keeps to its landmark


def read_corpus(corpus, work):
    """The fitted half as one long passage: its cues, phones and edges; and which edges were marked, and where."""
    recordings = read_half(corpus, fitted=True)
    aligned = align_half(corpus, recordings, work / corpus.name, sharpen=False)[1]
    names = ["", *sorted({label for tier in aligned.values() for *_, label in tier})]
    phone_of, landmarks = dict(zip(names, as_phones(names), strict=True)), default_conventions().landmarks
    cues, phones, edges, numbers, marks, offset = [], [], [], [], [], 0
    for recording in recordings:
        starts, labels, pairs = matched_phones(recording.phones, aligned[recording.name])
        samples = read_audio(*utterances_from_files([recording.audio]), RATE)
        spectra = Passage(samples, [], np.zeros(1)).padded()[0]
        cues.append(landmarks.cues(spectra))
        numbers += [len(phones) + at for at, _ in pairs]
        marks += [offset + frames_of(time) for _, time in pairs]
        phones += [phone_of[label] for label in labels]
        edges += [offset, *(offset + frames_of(np.array(starts[1:])))]
        offset += len(spectra)
    return np.concatenate(cues), phones, np.array([*edges, offset]), np.array(numbers), np.array(marks)


@click.command(help=__doc__)
@click.argument("corpora", type=click.Path(exists=True, path_type=Path))
def main(corpora):
    with tempfile.TemporaryDirectory() as work:
        halves = [read_corpus(corpora / name, Path(work)) for name in ("timit-sample", "voxangeles")]
    is_reach, medians = np.array([rule.what == "reach" for rule in RULES]), {}
    steps = np.array([STEPS[rule.what] for rule in RULES])

    def errors(values):
        rules = [rule._replace(value=value) for rule, value in zip(RULES, values, strict=True)]
        conventions = replace(default_conventions(), rules=rules)
        if (key := tuple(values[is_reach])) not in medians:
            medians[key] = [conventions.medians(*half[:3]) for half in halves]
        for own, (_, phones, edges, numbers, marks) in zip(medians[key], halves, strict=True):
            placed = in_order(own + (terms_of(own, edges) * conventions.weights(phones)).sum(1), edges)
            yield 1000 * STEP * np.abs(placed[numbers] - marks).mean()

    def gain(values):
        return -np.mean(list(errors(values))) - PRIOR * np.abs(values / steps)[~is_reach].sum()

    start = np.array([float(rule.value) for rule in RULES])
    best = compass_search(gain, start, steps, tuple(np.transpose([BOUNDS[rule.what] for rule in RULES])), 3)
    for rule, value in zip(RULES, best, strict=True):
        print(f"{rule.what:8}{value:7.3g}  {', '.join(rule.before):.45} > {', '.join(rule.after):.45}")
    for name, values in (("as they are", start), ("as fitted", best)):
        print(f"Mean errors {name}:", ", ".join(f"{error:.2f} ms" for error in errors(values)))


if __name__ == "__main__":
    main()
