"""Compare `transcribe` and `align` on DATA's utterances joined into one file, and on the separate ones.

MODEL is a recipe's final/ folder. Utterances are taken in order of id. The separate ones keep their speaker labels; the
long file has none. Memory is each command's peak resident set.
"""

import subprocess
import sys
import tempfile

import click
import numpy as np
import soundfile
from _shared import EXISTING, MLSEG, OUTPUT, header, read_rows, row, run

from mlseg.features.audio import read_audio
from mlseg.formats.datadir import read_data
from mlseg.language.wer import edit_distance

RATE = 16000
SHIFT = 160
TABLES = "suspects.csv", "utterances.csv"


def mlseg(*arguments):
    """Run a command. Returns what it printed, and a cell with its peak memory."""
    with tempfile.TemporaryFile() as printed:
        try:
            cost = run([*MLSEG, *arguments], stdout=printed)
        except subprocess.CalledProcessError:
            sys.exit(1)  # the command has said why
        printed.seek(0)
        return printed.read().decode(), f"{cost.megabytes:.0f} MB"


def join(data, work, minutes):
    """Write work/long/all.wav and all.txt, and the data directory work/apart. Returns utterances with their starts."""
    starts = {}
    for name in ("long", "apart"):
        (work / name).mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(work / "long/all.wav", "w", RATE, 1) as sound:
        for utterance in read_data(data):
            if sound.frames < 60 * minutes * RATE:
                starts[utterance], samples = sound.frames / RATE, read_audio(utterance, RATE)
                sound.write(samples[: len(samples) // SHIFT * SHIFT].clip(-32768, 32767).astype(np.int16))
        print(f"{len(starts)} utterances, {len({u.speaker for u in starts})} speakers, {sound.frames / RATE:.0f} s")
    (work / "long/all.txt").write_text("".join(" ".join(u.words) + "\n" for u in starts), "utf-8")
    tables = {"wav.scp": lambda u: u.audio, "utt2spk": lambda u: u.speaker, "text": lambda u: " ".join(u.words)}
    for name, value in tables.items():
        (work / "apart" / name).write_text("".join(f"{u.id} {value(u)}\n" for u in starts), "utf-8")
    return starts


def word_times(folder, starts):
    rows = map(str.split, (folder / "words.ctm").read_text("utf-8").splitlines())
    return [(word, starts[key] + float(a), starts[key] + float(a) + float(b)) for key, _, a, b, word, _ in rows]


def suspects(folder):
    counts = (len(read_rows(folder / name)) for name in TABLES)
    return "{} of {} suspect".format(*counts)


@click.command(help=__doc__)
@click.argument("data", type=EXISTING)
@click.argument("model", type=EXISTING)
@click.argument("work", type=OUTPUT)
@click.option("--minutes", default=60.0, show_default=True)
@click.option("--jobs", default=1, show_default=True)
def main(data, model, work, minutes, jobs):
    starts, flags = join(data, work, minutes), ("--jobs", jobs)
    said = [word for utterance in starts for word in utterance.words]
    print(header("Command", "Input", "Result", "Memory"))
    mlseg("mfcc", work / "apart", "--config", model / "mfcc.yaml", *flags)
    _, memory = mlseg("decode", work / "apart", model, model, work / "decoded", *flags)
    heard = {key: words for key, *words in map(str.split, (work / "decoded/hyp.txt").read_text("utf-8").splitlines())}
    errors = sum(edit_distance(utterance.words, heard.get(utterance.id, ())) for utterance in starts)
    print(row("`decode`", "separate", f"{errors / len(said):.2%} WER", memory), flush=True)
    printed, memory = mlseg("transcribe", model, work / "long/all.wav", *flags)
    errors = edit_distance(said, printed.split())
    print(row("`transcribe`", "joined", f"{errors / len(said):.2%} WER", memory), flush=True)

    _, memory = mlseg("align", work / "apart", model, work / "aligned-apart", *flags)
    apart = word_times(work / "aligned-apart", {utterance.id: start for utterance, start in starts.items()})
    result = f"{len(apart)} of {len(said)} words; {suspects(work / 'aligned-apart')}"
    print(row("`align`", "separate", result, memory))
    _, memory = mlseg("align", work / "long", model, work / "aligned", *flags)
    joined = word_times(work / "aligned", {"all": 0})
    result = f"{len(joined)} of {len(said)} words; {suspects(work / 'aligned')}"
    if [word for word, *_ in apart] == [word for word, *_ in joined]:
        moved = np.abs(np.subtract([times for _, *times in apart], [times for _, *times in joined]))
        result += f"; {(moved < 0.025).mean():.1%} of edges within 20 ms, {(moved < 0.105).mean():.1%} within 100 ms"
    print(row("`align`", "joined", result, memory))


if __name__ == "__main__":
    main()
