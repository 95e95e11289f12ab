"""TIMIT, for the 39-phone task of Lee and Hon: PART/DIALECT/SPEAKER/SENTENCE.WAV and .PHN, in either case.

A transcript's words are its phones. The two dialect sentences, which every speaker read, are left out.
"""

from pathlib import Path

from mlseg.corpus.readers import CorpusSettings, audio_by_stem
from mlseg.formats.datadir import Utterance
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

_CORE_TEST = (
    "mdab0 mwbt0 felc0 mtas1 mwew0 fpas0 mjmp0 mlnt0 fpkt0 mlll0 mtls0 fjlm0 "
    "mbpm0 mklt0 fnlp0 mcmj0 mjdh0 fmgd0 mgrt0 mnjm0 fdhc0 mjln0 mpam0 fmld0"
)
# Each class is named after its first member. Closures and silences are scored, as `pau`; the glottal stop is not.
_CLASSES = (
    "aa ao, ae, ah ax ax-h, aw, ay, b, ch, d, dh, dx, eh, er axr, ey, f, g, hh hv, ih ix, iy, jh, k, l el, m em, "
    "n en nx, ng eng, ow, oy, p, pau h# epi bcl dcl gcl pcl tcl kcl, r, s, sh zh, t, th, uh, uw ux, v, w, y, z"
)
CLASS_OF = {phone: group.split()[0] for group in _CLASSES.split(",") for phone in group.split()}
_FOLDERS = {"train": "train", "test": "test", "complete-test": "test"}


def _phones(path: Path) -> tuple[str, ...]:
    phones = []
    for number, line in read_lines(path):
        fields = line.lower().split()
        if len(fields) != 3 or (fields[2] not in CLASS_OF and fields[2] != "q"):
            raise MlsegError(f"{path}:{number}: expected `START END PHONE`, with one of TIMIT's 61 phones")
        phones.append(fields[2])
    return tuple(CLASS_OF[phone] for phone in phones if phone != "q")


def read(source: Path, settings: CorpusSettings) -> list[Utterance]:
    if settings.part not in _FOLDERS:
        raise MlsegError("timit needs --part train, test (the core test set) or complete-test")
    name = _FOLDERS[settings.part]
    below = (path for pattern in ("*", "*/*", "*/*/*") for path in sorted(source.glob(pattern)))
    if (root := next((path for path in below if path.name.lower() == name and path.is_dir()), None)) is None:
        raise MlsegError(f"{source}: not the TIMIT corpus: it has no {name.upper()} folder")
    utterances = []
    for folder in sorted(root.absolute().glob("*/*/")):
        speaker = folder.name.lower()
        if settings.part == "test" and speaker not in _CORE_TEST.split():
            continue
        audio = {stem.lower(): path for stem, path in audio_by_stem(folder, (".wav", ".flac", ".sph")).items()}
        for path in sorted(folder.glob("[Ss][IiXx]*.[Pp][Hh][Nn]")):
            stem = path.stem.lower()
            key, sound = f"{speaker}_{stem}", audio.get(stem) or audio.get(f"{stem}.wav") or path.with_suffix(".WAV")
            utterances.append(Utterance(key, speaker, key, str(sound), words=_phones(path)))
    return utterances
