"""Compare the ready aligner's boundaries with human marks, and its speed with that of pocketsphinx.

CORPORA has timit-sample and voxangeles, and libri5 for --speed. Errors are in ms. A phone boundary is scored where the
phones on both sides of it are the reference's.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import click
from _shared import EXISTING, MLSEG, OUTPUT, header, read_rows, row, run

SPHINX = sys.executable, Path(__file__).with_name("_sphinx.py")
HOUR, GROSS = 3600, 100  # s, and ms


def write_extra_words(folder, out):
    """mlseg's own pronunciations, so that pocketsphinx lacks no word."""
    from mlseg.language.english import english_lexicon

    sentences = [re.findall(r"\w[\w']*", path.read_text("utf-8").lower()) for path in folder.rglob("*.txt")]
    entries = {
        word.lower(): " ".join(phones) for word, phones, _ in reversed([*english_lexicon(sentences)[0].entries()])
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "extra.dict").write_text("".join(f"{word} {re.sub('[012]', '', own)}\n" for word, own in entries.items()))


def print_suspects(recordings, aligned):
    from _marks import errors, read_ctms

    tiers, flagged = read_ctms(aligned), {each["recording"] for each in read_rows(aligned / "suspects.csv")}
    verdicts = [(errors([each], *tiers)[1][0].max(initial=0) > GROSS, each.name in flagged) for each in recordings]
    bad, good = ([is_flagged for is_bad, is_flagged in verdicts if is_bad == kind] for kind in (True, False))
    counts = f"{sum(bad)} of {len(bad)} with an error over {GROSS} ms, and {sum(good)} of the other {len(good)}"
    print(f"Suspects in this half: {counts}", file=sys.stderr)


def accuracy(corpus, fitted, work):
    from _marks import align_half, copy_out, errors, is_timit, read_ctms, read_half

    from mlseg.formats.textgrid import write_textgrid

    def show(name, tiers):
        cells = (
            cell
            for found, share in errors(recordings, *tiers)
            for cell in (f"{found.mean():.1f}", f"{(found <= 20.001).mean():.1%}", f"{share:.1%}")
        )
        print(row(corpus.name, "fitted" if fitted else "other", name, *cells), flush=True)

    recordings = read_half(corpus, fitted)
    show("mlseg", align_half(corpus, recordings, work / "default"))
    show("mlseg, `--no-sharpen`", align_half(corpus, recordings, work / "plain", sharpen=False))
    if not is_timit(corpus):
        print_suspects(recordings, work / "default/aligned")
        return
    copy_out(teachers := read_half(corpus, not fitted), corrected := work / "corrected", [".flac"])
    for name, audio, words, phones in teachers:
        write_textgrid(corrected / audio.parent.name / f"{name}.TextGrid", 0, {"words": words, "phones": phones})
    show("mlseg, `--learn-from` the other four", align_half(corpus, recordings, work / "learnt", learn_from=corrected))
    write_extra_words(work / "default/audio", work / "sphinx")
    run([*SPHINX, work / "default/audio", work / "sphinx"])
    show("pocketsphinx", read_ctms(work / "sphinx"))


def lay_out(corpus, work):
    """An hour of utterances as WAV files; the same as one file; and one utterance of about 5 s."""
    import numpy as np
    import soundfile

    from mlseg.corpus.readers import CorpusSettings, librispeech

    def write(path, samples, words):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path.with_suffix(".wav"), samples, 16000)
        path.with_suffix(".txt").write_text(" ".join(words))

    said = []
    for each in sorted(librispeech.read(corpus, CorpusSettings()), key=lambda utterance: utterance.id):
        said.append((soundfile.read(each.audio, dtype="int16")[0], each.words))
        write(work / "utterances" / each.speaker / each.id, *said[-1])
        if sum(len(samples) for samples, _ in said) >= HOUR * 16000:
            break
    write(work / "hour/hour", np.concatenate([own for own, _ in said]), [word for _, own in said for word in own])
    write(work / "short/short", *min(said, key=lambda each: abs(len(each[0]) - 5 * 16000)))
    write_extra_words(work / "utterances", work / "sphinx")


def speed(corpus, work):
    def ours(name, **variables):
        shutil.rmtree(work / "out", ignore_errors=True)
        return run([*MLSEG, "align", work / name, "english", work / "out", "--jobs", 1], env=os.environ | variables)

    if not (child := os.fork()):  # so that this process stays small
        lay_out(corpus, work)
        os._exit(0)
    os.waitpid(child, 0)
    shutil.rmtree(work / "kernels", ignore_errors=True)
    costs = {"mlseg, 5 s, with compilation": ours("short", NUMBA_CACHE_DIR=str(work / "kernels"))}
    costs["mlseg, 5 s"] = min(ours("short") for _ in range(3))
    costs["mlseg, an hour of utterances"] = min(ours("utterances") for _ in range(2))
    costs["mlseg, the hour as one file"] = min(ours("hour") for _ in range(2))
    costs["pocketsphinx, the hour of utterances"] = run([*SPHINX, work / "utterances", work / "sphinx"])
    print(header("One core", "CPU, s", "Wall, s", "Memory, MB"), *(row(name, *costs[name]) for name in costs), sep="\n")


@click.command(help=__doc__)
@click.argument("corpora", type=EXISTING)
@click.argument("work", type=OUTPUT)
@click.option("--speed", "timed", is_flag=True, help="Time the aligners, in place of scoring them.")
def main(corpora, work, timed):
    if timed:
        return speed(corpora / "libri5/eval", work / "speed")
    print(
        header(
            "Corpus",
            "Half",
            "Aligner",
            *(name for kind in ("Words", "Phones") for name in (kind, "Within 20", "Scored")),
        )
    )
    for name in ("timit-sample", "voxangeles"):
        for fitted in (True, False):
            accuracy(corpora / name, fitted, work / f"{name}-{'fitted' if fitted else 'other'}")


if __name__ == "__main__":
    main()
