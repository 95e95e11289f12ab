#!/usr/bin/env python3
"""Rebuild the formant tracker's weights from mlseg's own synthesiser. No recorded speech is read.

It takes about four minutes on one core. The examples fill 0.9 GB.
The same seed gives the same weights on the same machine; on another, rounding differs, and so do the weights.
"""

from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from mlseg.formants.examples import make_examples
from mlseg.formants.grid import to_hertz
from mlseg.formants.inverse import INVERSE_MAPS, WEIGHTS, load_map, save_map


@click.command(help=__doc__)
@click.option("--out", default=WEIGHTS, type=click.Path(path_type=Path), help="[default: the package's own folder]")
@click.option("--frames", default=2_400_000, show_default=True, help="Synthetic frames to learn from.")
@click.option("--seed", default=0, show_default=True)
def main(out, frames, seed):
    out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        features, formants = make_examples(frames, seed)
        unseen, truth = make_examples(frames // 200, seed + 1)
        for name, kind in INVERSE_MAPS.items():
            save_map(kind.fit(features, formants, seed), out / f"{name}.npz")
            found = to_hertz(load_map(name, out).scores(unseen.astype(np.float32)).argmax(axis=2))
            errors = " / ".join(f"{error:.0f}" for error in np.median(np.abs(found - truth), axis=0))
            click.echo(f"{name}: median error of F1 to F4 on unseen synthetic frames: {errors} Hz")


if __name__ == "__main__":
    main()
