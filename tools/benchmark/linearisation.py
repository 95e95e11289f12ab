"""How far the linearised segment scores of non-linear mappings are from Monte Carlo integration, in nats a frame."""

import tempfile
from pathlib import Path

import click
import numpy as np
from _shared import EXISTING, header, row
from scipy.special import logsumexp

from mlseg import stages
from mlseg.corpus.survey import read_corpus
from mlseg.formats.archive import read_archive
from mlseg.model.alignment import COLUMNS
from mlseg.model.model import read_model
from mlseg.model.parameters import whiteners
from mlseg.model.segments import best_components
from mlseg.model.tables import compile_tables
from mlseg.model.tree import FIRST_SPEECH_PHONE
from mlseg.model.weights import UNIT_WEIGHTS
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers

WIDENING = 1.2  # of the proposal's deviations, so that it covers the tails of the true posterior


def integrate(parameters, component, frames, rng, samples):
    """log (mixture weight x P(frames)), with the mapping itself applied to every point of every sampled trajectory.

    Trajectories are drawn from the linearised posterior, widened, and importance weights correct for that.
    """
    model, shapes = parameters.linearised, parameters.basis.values[len(frames) - 1, :, : len(frames)]
    factors, whitener = model.factors[component], whiteners(parameters.noise[[component]])[0]
    random = shapes[: len(factors)]
    precision = 1 + (random**2).sum(1)[:, None] * model.ratios[component]
    evidence = np.einsum("kqd,kd->kq", model.probes[component], random @ (frames - shapes.T @ model.means[component]))
    normal, deviation = rng.standard_normal((samples, *precision.shape)), WIDENING / np.sqrt(precision)
    draws = evidence / precision + deviation * normal
    log_weights = 0.5 * (normal**2 - draws**2).sum((1, 2)) + np.log(deviation).sum()

    points = shapes.T @ parameters.means[component] + random.T @ np.einsum("kqj,skj->skq", factors, draws)
    mapped = parameters.mapping.value(points.reshape(1, -1, points.shape[2]), parameters.classes[[component]])
    errors = (frames - shapes.T @ parameters.offsets[component] - mapped.reshape(samples, *frames.shape)) @ whitener.T
    constant = len(frames) * np.log(np.diag(whitener) / np.sqrt(2 * np.pi)).sum() + np.log(
        parameters.weights[component]
    )
    return constant + logsumexp(log_weights - 0.5 * (errors**2).sum((1, 2))) - np.log(samples)


def measure(data, model, segments=500, samples=2000):
    """The absolute difference a frame, for speech segments drawn from DATA's alignment."""
    trained, rng, found = read_model(model), np.random.default_rng(0), []
    own = trained.parameters
    tables, speech = compile_tables(own, UNIT_WEIGHTS), trained.tree.phone_of_state[own.state] >= FIRST_SPEECH_PHONE
    items = {item.id: item for item in read_corpus(data, Workers(), Tally("measure")).items}
    with tempfile.TemporaryDirectory() as folder:
        stages.infer(data, model, folder, csv=False, jobs=1)
        for key, flat in read_archive(Path(folder) / "ali.ark"):
            features = trained.frontend.features(items[key])
            rows, scores = best_components(tables, features, flat.reshape(-1, COLUMNS))
            found += [(c, features[at : at + d], s) for (c, at, d), s in zip(rows, scores, strict=True) if speech[c]]
    chosen = (found[index] for index in rng.permutation(len(found))[:segments])
    return np.array([abs(score - integrate(own, c, frames, rng, samples)) / len(frames) for c, frames, score in chosen])


@click.command(help=__doc__ + " DATA needs features and transcripts. The MODELS must not be speaker-adapted.")
@click.argument("data", type=EXISTING)
@click.argument("models", nargs=-1, required=True, type=EXISTING)
def main(data, models):
    print(header("Mapping", "Median", "90th percentile"))
    for model in models:
        median, high = np.percentile(measure(data, model), [50, 90])
        print(row(read_model(model).settings.mapping, f"{median:.3f}", f"{high:.3f}"))


if __name__ == "__main__":
    main()
