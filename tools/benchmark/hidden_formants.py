"""How well a model's hidden layer, given cepstra alone, follows the tracker on vowels."""

import re
import tempfile
from pathlib import Path

import click
import numpy as np
from _hillenbrand import INTERVAL, read_reference
from _shared import EXISTING, header, row, slashed

from mlseg import stages
from mlseg.corpus.survey import read_corpus
from mlseg.features.cepstra import frame_times
from mlseg.formants.columns import MEASURED
from mlseg.formats.archive import read_archive, read_entry
from mlseg.model.alignment import COLUMNS, FRAMES, STATE
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.model.model import read_model
from mlseg.model.segments import frame_shapes
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

VOWEL = re.compile("[AEIOU]")  # in the ARPAbet


def state_trajectories(parameters, alignment):
    """Each frame's hidden point by look-up: its state's mean mid-point, and its state's mean trajectory."""
    means = np.add.reduceat(parameters.weights[:, None, None] * parameters.means, parameters.first_component[:-1])
    segment, shapes = frame_shapes(parameters.basis.values, alignment[:, FRAMES])
    terms = means[alignment[segment, STATE]]
    return terms[:, 0], np.einsum("tk,tkq->tq", shapes, terms)


def vowel_frames(data, model, tracker):
    """For the vowel frames whose F1 to F3 the tracker could measure: the phone, and each estimate's (frames, 3) Hz."""
    trained = read_model(model)
    layer, parts = HiddenLayer(trained), []
    items = {item.id: item for item in read_corpus(data, Workers(), Tally("measure"), formants=True).items}
    is_vowel = np.array([bool(VOWEL.match(phone)) for phone in trained.lexicon.phones])
    with tempfile.TemporaryDirectory() as folder:
        stages.infer(data, model, folder, tracker=tracker, csv=False, jobs=1)
        archives = (read_archive(Path(folder) / name) for name in ("ali.ark", "hertz.ark"))
        for (key, flat), (_, posterior) in zip(*archives, strict=True):
            alignment, tracks, speaker = flat.reshape(-1, COLUMNS), read_entry(items[key].formants), items[key].speaker
            speaker = speaker._replace(formants=None) if tracker == "none" else speaker
            phones = trained.tree.phone_of_state[alignment[:, STATE].repeat(alignment[:, FRAMES])]
            points = state_trajectories(trained.parameters, alignment)
            looked_up = [layer.in_hertz(speaker, point, 0 * point)[0] for point in points]
            kept = is_vowel[phones] & (tracks[:, MEASURED] >= 3)
            groups = np.char.add(f"{speaker.name} ", phones.astype(str))
            parts.append([values[kept] for values in (groups, tracks[:, :3], *looked_up, posterior[:, :3])])
    groups, tracks, *estimates = map(np.concatenate, zip(*parts, strict=True))
    return groups, tracks, dict(zip(("state mean", "state trajectory", "posterior"), estimates, strict=True))


def within_correlation(groups, first, second):
    """The correlation of each column, once every group's mean is taken out."""
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    first, second = (
        values - (np.stack([np.bincount(group, column) for column in values.T], 1) / counts[:, None])[group]
        for values in (first, second)
    )
    return (first * second).sum(0) / np.sqrt((first**2).sum(0) * (second**2).sum(0))


def measure(data, model, tracker):
    """For each estimate, its mean absolute errors in Hz and its within-phone correlations; and the frames counted."""
    groups, tracks, estimates = vowel_frames(data, model, tracker)
    figures = {
        name: (np.abs(hertz - tracks).mean(0), within_correlation(groups, hertz, tracks))
        for name, hertz in estimates.items()
    }
    return figures, len(tracks)


def print_intervals(data, model, reference):
    print(header("`--tracker`", "F1 / F2 / F3 error, Hz", "Within the 90% interval, %"))
    for tracker in ("scale", "joint"):
        with tempfile.TemporaryDirectory() as folder:
            stages.infer(data, model, folder, tracker=tracker, csv=False, jobs=1)
            heard = dict(read_archive(Path(folder) / "hertz.ark"))
        found = np.hstack(
            [
                [np.interp(reference[key][:, 0], frame_times(len(own)), each) for each in own.T]
                for key, own in heard.items()
            ]
        ).T
        errors = np.abs(found[:, :3] - np.concatenate([reference[key][:, 1:] for key in heard]))
        inside = (errors <= INTERVAL * found[:, 3:]).sum(axis=0) / np.isfinite(errors).sum(axis=0)
        print(row(tracker, slashed(np.nanmean(errors, axis=0), ".0f"), slashed(100 * inside, ".0f")))


@click.command(help=__doc__ + " DATA needs features, transcripts in ARPAbet words, and `mlseg formants`.")
@click.argument("data", type=EXISTING)
@click.argument("model", type=EXISTING)
@click.option("--hillenbrand", type=EXISTING, help="DATA is from this corpus: score against its measurements.")
def main(data, model, hillenbrand):
    if hillenbrand:
        print_intervals(data, model, read_reference(hillenbrand))
        return
    print(header("Scale in Hz", "Estimate", "F1 / F2 / F3 error, Hz", "Within-phone correlation"))
    for tracker, scale in (("scale", "the speaker's"), ("none", "a typical speaker's")):
        figures, frames = measure(data, model, tracker)
        for name, (errors, correlations) in figures.items():
            print(row(scale, name, slashed(errors, ".0f"), slashed(correlations, ".2f")))
    print(f"\n{frames:,} vowel frames.")


if __name__ == "__main__":
    main()
