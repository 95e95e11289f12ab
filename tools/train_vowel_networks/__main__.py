"""Trains the two networks of `mlseg measure`, and writes them to mlseg/formants/weights. See docs/measuring.md.

Example: python tools/train_vowel_networks an4/wav/an4_clstk LibriSpeech/train-clean-5

The arguments are the training speech of AN4 and of LibriSpeech, with each speaker or chapter in a folder. It takes
about seven minutes on one core, and 5 GB.
"""

from itertools import groupby, islice
from pathlib import Path

import click
import numpy as np
from examples import recorded_examples, synthetic_examples
from fitting import fit_inverse_map, fit_refiner
from threadpoolctl import threadpool_limits

from mlseg.corpus.readers.files import find_audio
from mlseg.features.audio import read_audio, utterances_from_files
from mlseg.formants.inverse import WEIGHTS
from mlseg.formants.spectra import RATE

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def recorded(files, rng):
    for _, own in groupby(files, lambda file: file.parent):
        yield from recorded_examples([read_audio(each, RATE) for each in utterances_from_files(own)], rng)


@click.command(help=__doc__)
@click.argument("an4", type=FOLDER)
@click.argument("librispeech", type=FOLDER)
@click.option("--out", default=WEIGHTS, type=FOLDER, help="[default: the package's own folder]")
@click.option("--seed", default=0, show_default=True)
def main(an4, librispeech, out, seed):
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):
        short, read = list(recorded(find_audio(an4), rng)), list(recorded(find_audio(librispeech)[::3], rng))
        synthetic = list(islice(synthetic_examples(rng), 60_000))
        inverse = fit_inverse_map(short + read + synthetic, 3, rng)
        refiner = fit_refiner(short + read[::2] + synthetic[::2], inverse, 3, rng)
    for name, network in (("vowels", inverse), ("refiner", refiner)):
        np.savez_compressed(out / f"{name}.npz", sizes=network.sizes, parameters=network.parameters.astype(np.float16))


if __name__ == "__main__":
    main()
