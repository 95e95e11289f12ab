"""The encoder's speed beside PyTorch's, on the same layers, spectra and core. It needs the `oracle` extra.

DATA is a data directory. Both sides get each utterance unpadded, and take turns at it.
"""

import time
from pathlib import Path

import click
import torch
import transformers
from _shared import EXISTING, header, row
from threadpoolctl import threadpool_limits

from mlseg.features.audio import audio_blocks
from mlseg.features.encoder import RATE, windows
from mlseg.features.pretrained import DEFAULT_ENCODER, open_encoder
from mlseg.formats.datadir import read_data


def in_pytorch(model: torch.nn.Module, mel: torch.Tensor) -> None:
    gelu = torch.nn.functional.gelu
    with torch.inference_mode():
        values = gelu(model.conv2(gelu(model.conv1(mel[None])))).mT
        values = values + model.embed_positions.weight[: values.shape[1]]
        for layer in model.layers:
            values = layer(values, None)


@click.command(help=__doc__)
@click.argument("data", type=EXISTING)
@click.option("--encoder", "name", default=DEFAULT_ENCODER)
@click.option("--utterances", default=100, help="How many to take, evenly spaced.")
def main(data: Path, name: str, utterances: int) -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    ours, theirs = open_encoder(name), transformers.WhisperModel.from_pretrained(name).encoder.eval()
    everything = read_data(data)
    chosen = everything[:: max(1, len(everything) // utterances)]
    spectra = [ours.log_mel(samples) for each in chosen for samples, _ in windows(audio_blocks(each, RATE))]
    sides = {"mlseg": ours.codes, "PyTorch": lambda mel: in_pytorch(theirs, torch.from_numpy(mel))}
    costs = dict.fromkeys(sides, 0.0)
    for number, mel in enumerate([spectra[0], *spectra]):
        for side, encode in sides.items():
            start = time.process_time()
            encode(mel)
            costs[side] += (time.process_time() - start) * (number > 0)
    seconds = sum(mel.shape[1] for mel in spectra) / 100
    print(header("Encoder", "Audio, s", "mlseg, x real time", "PyTorch, x real time", "Ratio"))
    print(row(name, seconds, *(seconds / cost for cost in costs.values()), costs["PyTorch"] / costs["mlseg"]))


if __name__ == "__main__":
    main()
