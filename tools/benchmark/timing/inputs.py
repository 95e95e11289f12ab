"""Makes the data directories that both toolkits read. Usage: inputs.py NAME CORPUS LEXICON OUT STRIDE

Audio is converted to WAV. Ids start with the speaker, as Kaldi needs.
"""

import sys
from dataclasses import replace
from pathlib import Path

import soundfile

from mlseg.corpus.readers import CorpusSettings, an4, librispeech
from mlseg.formats.datadir import Utterance
from mlseg.language.lexicon import Lexicon, read_lexicon


def as_wav(utterance: Utterance, folder: Path) -> Utterance:
    key = utterance.id if utterance.id.startswith(utterance.speaker) else f"{utterance.speaker}-{utterance.id}"
    path = Path(utterance.audio)
    if path.suffix != ".wav":
        path = folder / f"{key}.wav"
        soundfile.write(path, *soundfile.read(utterance.audio, dtype="int16"))
    return replace(utterance, id=key, audio=str(path))


def write(folder: Path, utterances: list[Utterance], lexicon: Lexicon) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tables = {
        "wav.scp": [f"{each.id} {each.audio}" for each in utterances],
        "utt2spk": [f"{each.id} {each.speaker}" for each in utterances],
        "text": [" ".join([each.id, *each.words]) for each in utterances],
        "sayable": [" ".join([each.id, *filter(lexicon.lookup, each.words)]) for each in utterances],
        "table.tsv": ["audio\ttext", *(f"{each.audio}\t{' '.join(each.words)}" for each in utterances)],
        "seconds": [str(sum(soundfile.info(each.audio).duration for each in utterances))],
    }
    for name, lines in tables.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def write_samples(folder: Path) -> None:
    """The directory's audio end to end, as `mlseg listen` reads it."""
    with (folder / "samples.raw").open("wb") as file:
        for line in (folder / "wav.scp").read_text("utf-8").splitlines():
            file.write(soundfile.read(line.split(" ", 1)[1], dtype="int16")[0].tobytes())


def main(name: str, corpus: Path, lexicon: Lexicon, out: Path, stride: int) -> None:
    (out / "wav").mkdir(parents=True, exist_ok=True)
    for part, folder in (("train", "train"), ("test", "eval")):
        if name == "an4":
            found = an4.read(corpus, CorpusSettings(part=part))
        else:
            found = librispeech.read(corpus / folder, CorpusSettings())
        speakers = set(sorted({each.speaker for each in found})[::stride])
        chosen = sorted((as_wav(each, out / "wav") for each in found if each.speaker in speakers), key=lambda u: u.id)
        write(out / part, chosen, lexicon)
        write(out / "warm-up" / part, chosen[:20], lexicon)
    write(out / "one", [sorted(chosen, key=lambda each: len(each.words))[len(chosen) // 2]], lexicon)
    write_samples(out / "one")
    write_samples(out / "test")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), read_lexicon(Path(sys.argv[3])), Path(sys.argv[4]), int(sys.argv[5]))
