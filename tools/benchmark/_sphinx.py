"""Forced alignment by pocketsphinx's English model, into CTM files.

Usage: python _sphinx.py FOLDER OUT. FOLDER has 16 kHz recordings, each with a .txt beside it. OUT/extra.dict has
the pronunciations of any words that pocketsphinx's dictionary may lack.
"""

import re
import sys
from pathlib import Path

import pocketsphinx
import soundfile

FRAME = 0.01


def align(decoder, words, samples):
    """Its words, each with its phones. The first pass finds the words, and the second the phones."""
    decoder.set_align_text(" ".join(words))
    for prepare in (lambda: None, decoder.set_alignment):
        prepare()
        decoder.start_utt()
        decoder.process_raw(samples.tobytes(), full_utt=True)
        decoder.end_utt()
    return (word for word in decoder.get_alignment() if word.name[0] not in "<[")


def main(folder, out):
    decoder, failed = pocketsphinx.Decoder(lm=None, loglevel="FATAL", bestpath=False), 0
    for word, phones in (line.split(" ", 1) for line in (out / "extra.dict").read_text("utf-8").splitlines()):
        if decoder.lookup_word(word) is None:
            decoder.add_word(word, phones)
    with (out / "words.ctm").open("w") as word_file, (out / "phones.ctm").open("w") as phone_file:
        for audio in sorted(path for path in folder.rglob("*") if path.suffix in (".wav", ".flac")):
            words = re.findall(r"\w[\w']*", audio.with_suffix(".txt").read_text("utf-8").lower())
            try:
                aligned = align(decoder, words, soundfile.read(audio, dtype="int16")[0])
            except RuntimeError:
                failed += 1
                continue
            for word in aligned:
                for file, each in ((word_file, word), *((phone_file, phone) for phone in word)):
                    label = each.name.partition("(")[0]
                    print(audio.stem, 1, f"{each.start * FRAME:.2f} {each.duration * FRAME:.2f}", label, file=file)
    print(f"pocketsphinx could not align {failed} recordings", file=sys.stderr)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
