"""Align DATA's utterances as one recording, first with its right transcript and then with both of them damaged.

A tenth of the sentences are removed from the text and a twentieth from the audio, and ten seconds of synthetic music,
as loud as the speech, come before one in forty. MODEL is anything that `mlseg align` takes. A place is caught if a row
of suspects.csv is within half a second of it. An undamaged utterance is flagged if a row overlaps its words.
"""

from bisect import bisect_left
from typing import NamedTuple

import click
import numpy as np
import soundfile
from _other_sounds import band, guitar, melody, organ
from _shared import EXISTING, MLSEG, OUTPUT, header, read_rows, row, run

from mlseg.features.audio import read_audio
from mlseg.formats.datadir import read_data

RATE, SHIFT = 16000, 160
UNWRITTEN, UNSPOKEN, MUSIC = 0.1, 0.05, 0.025
NEAR, CLOSE, OVERLAP = 0.5, 0.0501, 0.05  # seconds


class Placed(NamedTuple):
    """An utterance, or a piece of music."""

    damage: str
    clean_start: float
    start: float
    seconds: float  # in the damaged recording


def damages(count, rng):
    sizes = [round(share * count) for share in (UNWRITTEN, UNSPOKEN)]
    kinds = rng.permutation(["unwritten"] * sizes[0] + ["unspoken"] * sizes[1] + [""] * (count - sum(sizes)))
    return zip(kinds.tolist(), rng.permutation(count) < round(MUSIC * count), strict=True)


def make(data, work, minutes, seed, separator):
    """Write work/clean and work/damaged, each with one recording and its transcript."""
    rng, sounds, total = np.random.default_rng(seed), {}, 0
    for utterance in read_data(data):
        if total < 60 * minutes * RATE:
            samples = read_audio(utterance, RATE)
            sounds[utterance] = samples[: len(samples) // SHIFT * SHIFT].clip(-32768, 32767).astype(np.int16)
            total += len(sounds[utterance])
    for name in ("clean", "damaged"):
        (work / name).mkdir(parents=True, exist_ok=True)
    placed, lines = [], []
    with (
        soundfile.SoundFile(work / "clean/all.wav", "w", RATE, 1) as clean,
        soundfile.SoundFile(work / "damaged/all.wav", "w", RATE, 1) as damaged,
    ):
        for (utterance, samples), (damage, music) in zip(sounds.items(), damages(len(sounds), rng), strict=True):
            if music:
                tune = rng.choice([band, guitar, melody, organ])(rng)
                placed.append(Placed("music", 0.0, damaged.frames / RATE, len(tune) / RATE))
                damaged.write((tune / tune.std() * samples.std()).clip(-32768, 32767).astype(np.int16))
            kept = samples[: len(samples) * (damage != "unspoken")]
            placed.append(Placed(damage, clean.frames / RATE, damaged.frames / RATE, len(kept) / RATE))
            clean.write(samples)
            damaged.write(kept)
            lines += [" ".join(utterance.words)] * (damage != "unwritten")
    (work / "clean/all.txt").write_text(separator.join(" ".join(each.words) for each in sounds), "utf-8")
    (work / "damaged/all.txt").write_text(separator.join(lines), "utf-8")
    print(f"{len(sounds)} utterances, {sum(len(each.words) for each in sounds)} words, {total / RATE:.0f} s")
    return placed


def read_words(folder):
    rows = map(str.split, (folder / "words.ctm").read_text("utf-8").splitlines())
    return [(float(a), float(a) + float(length), word, float(trust)) for _, _, a, length, word, trust in rows]


def between(words, start, end):
    return words[bisect_left(words, (start,)) : bisect_left(words, (end,))]


def close_edges(expected, found):
    """How many of the expected words' edges are matched by the nearest word of the same spelling."""
    count = 0
    for start, end, word in expected:
        errors = [
            (abs(a - start), abs(b - end)) for a, b, text, _ in between(found, start - 3, end + 3) if text == word
        ]
        count += sum(error < CLOSE for error in min(errors, key=sum, default=()))
    return count


def strays(expected, found):
    """The confidences of the aligned words that have no expected word of their spelling within a second."""
    return [trust for a, _, word, trust in found if word not in (each[2] for each in between(expected, a - 1, a + 1))]


def flagged(folder, spans, margin):
    rows = [(float(each["start"]), float(each["end"])) for each in read_rows(folder / "suspects.csv")]
    count = sum(any(a <= end + margin and start - margin <= b for a, b in rows) for start, end in spans)
    return f"{count} of {len(spans)}"


@click.command(help=__doc__)
@click.argument("data", type=EXISTING)
@click.argument("model")
@click.argument("work", type=OUTPUT)
@click.option("--minutes", default=60.0, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--lines/--no-lines", default=True, show_default=True, help="Write each sentence on a line of its own.")
def main(data, model, work, minutes, seed, lines):
    placed = make(data, work, minutes, seed, "\n" if lines else " ")
    clean, damaged = work / "clean-aligned", work / "damaged-aligned"
    costs = [
        run([*MLSEG, "align", work / name, model, work / f"{name}-aligned", "--jobs", 1])
        for name in ("clean", "damaged")
    ]
    right, found = read_words(clean), read_words(damaged)
    sound = [each for each in placed if not each.damage]
    own = [between(right, each.clean_start, each.clean_start + each.seconds) for each in sound]
    moved = [
        [(a + each.start - each.clean_start, b + each.start - each.clean_start, word) for a, b, word, _ in words]
        for each, words in zip(sound, own, strict=True)
    ]
    remaining = [word for words in moved for word in words]
    spans = [[(words[0][0], words[-1][1]) for words in side if words] for side in (own, moved)]
    places = [(each.start, each.start + each.seconds) for each in placed if each.damage]
    print(header("Transcript", "Words aligned", "Edges within 50 ms", "Places caught", "Flagged", "CPU, s", "MB"))
    print(row("right", len(right), "", "", flagged(clean, spans[0], -OVERLAP), costs[0].cpu, costs[0].megabytes))
    close, caught = close_edges(remaining, found) / (2 * len(remaining)), flagged(damaged, places, NEAR)
    cells = f"{len(found)}, for {len(remaining)}", f"{close:.1%}", caught, flagged(damaged, spans[1], -OVERLAP)
    print(row("damaged", *cells, costs[1].cpu, costs[1].megabytes))
    trusts = strays(remaining, found)
    print(
        f"\nWords aligned where they were not said: {len(trusts)}, with confidences up to {max(trusts, default=0):.2f}"
    )


if __name__ == "__main__":
    main()
