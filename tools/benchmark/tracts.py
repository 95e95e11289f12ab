"""Word error rates with each file heard alone, with and without vocal tract length normalisation.

MODEL is a recipe's final/, and DATA a data directory with transcripts. The raised voices are made by `sox pitch`, which
multiplies the pitch and the formants by 1.2 and keeps the length.
"""

import subprocess
import tempfile
from pathlib import Path

import click
import soundfile
from _shared import EXISTING, header, row

from mlseg import stages
from mlseg.features.audio import read_audio
from mlseg.formats.datadir import read_data
from mlseg.language.wer import edit_distance

RATE, CENTS = 16000, 316


@click.command(help=__doc__)
@click.argument("model", type=EXISTING)
@click.argument("data", type=EXISTING)
@click.option("--stride", default=1, help="Take every Nth utterance.")
@click.option("--jobs", type=int)
def main(model, data, stride, jobs):
    utterances = read_data(data)[::stride]
    words = sum(len(each.words) for each in utterances)
    print(header(f"{words} words", "`--no-vtln`", "Default"))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("as recorded", "raised")}
        for folder in folders.values():
            folder.mkdir()
        for each in utterances:
            plain, raised = (folder / f"{each.id}.wav" for folder in folders.values())
            soundfile.write(plain, read_audio(each, RATE) / 32768, RATE)
            subprocess.run(["sox", "-V1", "-R", plain, raised, "gain", "-3", "pitch", str(CENTS)], check=True)
        for name, folder in folders.items():
            rates = []
            for vtln in (False, True):
                heard = {
                    each.name: each.text.split() for each in stages.transcribe(model, folder, vtln=vtln, jobs=jobs)
                }
                rates.append(
                    100 * sum(edit_distance(each.words, heard.get(each.id, [])) for each in utterances) / words
                )
            print(row(name, *(f"{rate:.2f}" for rate in rates)), flush=True)


if __name__ == "__main__":
    main()
