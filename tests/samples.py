"""Small synthetic inputs, and the ways in which people save text."""

import numpy as np
import soundfile

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", " \u00a0\t\n").encode(),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "reversed": lambda text: "\n".join(reversed(text.splitlines())).encode(),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def buzz(rate=16000, seconds=1.0, seed=0):
    """A swelling, inharmonic chord that fills the band up to 7.9 kHz, and is the same sound at any rate."""
    random = np.random.default_rng(seed)
    times = np.arange(round(rate * seconds)) / rate
    samples = np.zeros(len(times))
    for frequency in np.arange(70, 7900, 90):
        phase, offset = random.uniform(0, 7, 2)
        if frequency + offset < rate / 2:
            samples += np.sin(2 * np.pi * (frequency + offset) * times + phase) / (1 + frequency / 2000)
    return 0.02 * samples * (1.2 + np.sin(9 * times))


def make_data(folder, count=4, speakers=2, rate=16000, seconds=0.5):
    """A data directory with utterances u00, u01, ... and speakers s0, s1, ..."""
    tables = {"wav.scp": "", "text": "", "utt2spk": ""}
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        key = f"u{index:02}"
        soundfile.write(folder / f"{key}.wav", buzz(rate, seconds, index), rate)
        tables["wav.scp"] += f"{key} {folder / key}.wav\n"
        tables["text"] += f"{key} ONE CAFÉ\n"
        tables["utt2spk"] += f"{key} s{index % speakers}\n"
    for name, text in tables.items():
        write(folder / name, text)
    return folder
