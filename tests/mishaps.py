"""Interrupts every stage, and damages every stored file. Each trial is a forked process with capped memory and CPU.

    python tests/mishaps.py interrupt|damage TRAINED SCRATCH [TRIALS [SEED [NAME ...]]]

TRAINED is the folder of the `trained` fixture. Each fault is printed, and any fault makes the exit status 1.
"""

import errno
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import time
import traceback
import zlib
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import click
import numpy as np
from checkpoint import random_whisper

from mlseg.cli import main
from mlseg.formats.archive import read_archive

DONE, REFUSED, STOPPED, TRACEBACK = range(4)
SPARE_MEMORY, CPU_SECONDS = 1 << 30, 60

# T is the trained folder, and `in` is made from it by `set_up`. Each stage writes under `out`.
STAGES = {
    "recipe": "recipe demo out",
    "finish": "finish out/work in/few/text s",
    "transcribe": "transcribe T/model in/few --graph T/graph --out out --format ctm",
    "prepare": "prepare demo T/audio out --part test",
    "subset": "subset T/test out/held --hold-out 0.3 --rest out/rest",
    "cut": "cut in/few T/model out",
    "perturb": "perturb in/few out",
    "mfcc": "mfcc out/data",
    "formants": "formants out/data --out out/data --csv out/tracks.csv --praat out/praat",
    "plot": "plot in/few out/one.png --utterance FIRST --seconds 0.3",
    "fetch": "fetch in/whisper --out out",
    "encode": "encode out/data in/whisper",
    "sentences": "sentences T/train/text out/sentences.txt",
    "lang": "lang out --lexicon T/audio/lexicon.txt",
    "lm": "lm T/train/text out/lm.arpa.gz",
    "g2p": "g2p T/audio/lexicon.txt T/train/text out/new.txt --ids",
    "init": "init in/few out --earlier T/hmm --keep-tree --projection deltas",
    "train": "train in/few T/model out --iterations 2 --adapt",
    "adapt": "adapt in/few T/model out",
    "mmi": "mmi in/few T/model T/graph out --iterations 1",
    "network": "network in/few T/model out --epochs 1 --width 16",
    "align": "align in/few T/model out",
    "vowels": "vowels in/few T/model out",
    "measure": "measure in/few out/vowels.csv --textgrids in/aligned",
    "review": "review in/aligned out/review.html --minutes 0.05",
    "graph": "graph T/model out --lm T/lm.arpa",
    "decode": "decode in/few T/model T/graph out",
    "lattice": "lattice rescore in/decode --lm T/lm.arpa --out out",
    "tune": "tune in/few/text in/decode T/model out",
    "rescorer": "rescorer target in/few T/model out --iterations 1",
    "rescore": "rescore in/few T/model in/decode in/rescorer out --weight 0.5",
    "infer": "infer in/few T/model out",
    "score": "score in/few/text in/decode/hyp.txt --details out/s --results out/results.tsv --system s",
    "synth": "synth T/model out ONE",
    "report": "report in --out out --spectrograms 0",
}
WRITE_NOTHING = {"listen", "validate", "info", "check", "begin"}  # or, in the last, only an empty mark

DECODE = "decode in/few in/model in/graph out"
TRAIN = "train in/few in/model out --iterations 1"
LATTICE = [
    *(f"lattice {action} in/decode" for action in ("nbest", "ctm", "export")),
    "lattice oracle in/decode --text in/few/text",
    "lattice rescore in/decode --lm T/lm.arpa --out out",
    "tune in/few/text in/decode T/model out",
]
READERS = {
    "model/model.npz": [DECODE, DECODE, TRAIN, "graph in/model out --lm T/lm.arpa", "info in/model"],
    "graph/graph.npz": [DECODE],
    "rescorer/rescorer.npz": ["rescore in/few T/model in/decode in/rescorer out --weight 0.5"],
    "model/ali.ark": [TRAIN],
    "model/ali.scp": [TRAIN],
    "model/transforms.ark": [TRAIN],
    "decode/lat.ark": LATTICE,
    "decode/lat.scp": LATTICE,
    "decode/lat.seal": LATTICE[:1],
    "decode/words.txt": LATTICE,
    "few/feats.ark": [DECODE, TRAIN, "info in/few/feats.ark"],
    "few/feats.scp": [DECODE],
    "few/formants.ark": [TRAIN],
}


def mlseg(command):
    first = Path("T/train/text").read_text().split()[0]
    main([*command.replace("FIRST", first).split(), "--jobs", "1", "--force"], standalone_mode=False)


def quietly(*commands):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        for command in commands:
            mlseg(command)


def trial(command, prepare=lambda: None):
    """How the command ended, as one of the codes above or minus a signal; and the error's text."""
    read, write = os.pipe()
    if not (child := os.fork()):
        code, message = DONE, ""
        try:
            limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + SPARE_MEMORY
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            prepare()
            quietly(command)
        except click.ClickException as error:
            code, message = REFUSED, error.format_message()
        except click.Abort, KeyboardInterrupt:
            code = STOPPED
        except BaseException:
            code, message = TRACEBACK, traceback.format_exc(-2)
        finally:
            try:
                os.write(write, message.encode(errors="replace")[-2000:])
            finally:
                os._exit(code)
    os.close(write)
    with open(read, "rb") as pipe:
        message = pipe.read().decode(errors="replace")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), message


def set_up(trained, scratch):
    scratch.mkdir(parents=True)
    (scratch / "T").symlink_to(trained.resolve())
    os.chdir(scratch)
    speaker = Path("T/train/spk2utt").read_text().split()[0]
    Path("in/few").mkdir(parents=True)
    for name in ("wav.scp", "text", "utt2spk"):
        lines = Path("T/train", name).read_text().splitlines(keepends=True)
        Path("in/few", name).write_text("".join([line for line in lines if line.startswith(speaker)][:4]))
    shutil.copytree("in/few", "in/data")
    shutil.copytree("T/graph", "in/graph")
    random_whisper(Path("in/whisper"))
    quietly(
        "mfcc in/few",
        "formants in/few",
        "train in/few T/model in/model --iterations 2 --adapt",
        "align in/few T/model in/aligned",
        "decode in/few T/model T/graph in/decode --lattice-beam 20",
        "rescorer target in/few T/model in/rescorer --iterations 1",
        "score in/few/text in/decode/hyp.txt --details in/scores/s --results in/results.tsv --system s",
    )


def reset():
    shutil.rmtree("out", ignore_errors=True)
    shutil.copytree("in/data", "out/data")
    Path("out/work/exp/s").mkdir(parents=True)
    for link, target in {"s/tuned": "T/model", "s/decode": "in/decode", "graph": "T/graph"}.items():
        Path("out/work/exp", link).symlink_to(Path(target).resolve())


def contents():
    """All but the records of runs, which say how long they took."""
    return {str(path): path.read_bytes() for path in Path("out").rglob("*") if path.is_file() and path.suffix != ".run"}


def on_change(action):
    """Call `action(event)` before each file or folder is made, moved or removed."""

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
        if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
            action(event)

    sys.addaudithook(hook)


def mishap(kind, rng, changes, seconds, largest):
    """What sets up one interruption, in the trial's process."""
    left, delay, room = rng.randrange(changes), rng.uniform(1e-4, seconds), int(largest ** rng.random())
    stop = signal.SIGKILL if kind.startswith("kill") else signal.SIGINT

    def count(event):
        nonlocal left
        left -= 1
        if kind == "no space" and left < 0 and event == "open":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if kind != "no space" and left == -1:
            signal.raise_signal(stop)

    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if kind == "file too large":
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        elif kind.endswith("at any time"):  # the default action of SIGPROF is as abrupt as SIGKILL
            signal.signal(signal.SIGPROF, signal.SIG_DFL if stop == signal.SIGKILL else signal.default_int_handler)
            signal.setitimer(signal.ITIMER_PROF, delay)
        else:
            on_change(count)

    return prepare


MISHAPS = ("kill", "no space", "ctrl-c at any time", "kill at any time", "file too large", "ctrl-c")


def interrupt(name, trials, rng, tally):
    """Whatever is visible after an interruption is whole, and a rerun gives exactly the uninterrupted files."""
    command, changes = STAGES[name], Path("changes")
    reset()
    quietly(command)
    expected, start = contents(), time.process_time()
    quietly(command)
    seconds = time.process_time() - start
    if contents() != expected:
        yield "two runs differ"
    with changes.open("wb", buffering=0) as file:
        trial(command, lambda: on_change(lambda _: file.write(b".")))
    for number in range(rng.randrange(len(MISHAPS)), 10**9)[:trials]:
        kind = MISHAPS[number % len(MISHAPS)]
        if fresh := rng.random() < 0.5:
            reset()
        prepare = mishap(kind, rng, changes.stat().st_size, seconds, max(map(len, expected.values())))
        code, message = trial(command, prepare)
        tally[f"{kind}: {'too late' if code == DONE else 'interrupted'}"] += 1
        left = {path: data for path, data in contents().items() if "/." not in path}
        if code not in (DONE, REFUSED, STOPPED, -signal.SIGKILL, -signal.SIGPROF):
            yield f"{kind}: ended with {code} {message}"
        elif code == REFUSED and not ("/out" in message and ("No space" in message or "too large" in message)):
            yield f"{kind}: the error does not name the place and the cause: {message}"
        if wrong := [path for path in left if left[path] != expected.get(path)]:
            yield f"{kind}: left {wrong} in another state"
        complete = code == DONE or (code == REFUSED and not fresh)
        if lost := [
            p for p in expected if p not in left and "/." not in p and (complete or (".npz" in p and not fresh))
        ]:
            yield f"{kind}: lost {lost}"
        quietly(command)
        if contents() != expected:
            yield f"{kind}: the rerun differs in {[path for path, _ in contents().items() ^ expected.items()]}"


def damaged_bytes(data, rng):
    data, kind = bytearray(data), rng.choice(["cut", "flip", "flip", "flip header", "zeros"])
    at = rng.randrange(len(data))
    if kind == "cut":
        return kind, data[:at]
    if kind == "zeros":
        data[at : at + 512] = bytes(len(data[at : at + 512]))
        return kind, data
    if kind == "flip header":
        at = rng.choice([rng.randrange(min(48, len(data))), len(data) - 1 - rng.randrange(min(400, len(data)))])
    data[at] ^= 1 << rng.randrange(8)
    return kind, data


def wrong_array(array, rng):
    array, kind = array.copy(), rng.choice(["value"] * 5 + ["shorter", "longer", "narrower", "flat", "type"])
    if not array.ndim or not array.size:
        return "replaced", np.full(rng.choice([(), (3,)]), rng.choice([0, -1, 7, 1 << 30]))
    if kind == "value":
        values = array[rng.choice(array.dtype.names)] if array.dtype.names else array
        at = tuple(map(rng.randrange, values.shape))
        odd = [0, -1, 1, 2, 40, -1000, 1 << 20, (1 << 31) - 1, -(1 << 31), values.flat[rng.randrange(values.size)]]
        value = rng.choice(odd + [np.nan, np.inf, -np.inf, 1e30, 1e-30] * (values.dtype.kind == "f"))
        values[at] = np.array(value).astype(values.dtype)
        return f"{value} at {at}", array
    if kind == "type":
        return kind, array.astype(array.dtype.newbyteorder() if array.dtype.names else rng.choice(["f2", "i8", ">f8"]))
    changed = {"shorter": array[:-1], "longer": np.concatenate([array, array[:1]]), "narrower": array[..., 1:]}
    return kind, changed.get(kind, array.ravel())


def inconsistent_bundle(path, rng):
    """A well-formed file whose contents are wrong."""
    arrays = dict(np.load(path))
    name = rng.choice([name for name in arrays for _ in range(1 + 5 * (name in ("nodes", "arcs", "metadata")))])
    if name == "metadata":
        metadata = json.loads(arrays[name].tobytes())
        group = rng.choice([metadata, *(value for value in metadata.values() if isinstance(value, dict))])
        key, value = rng.choice(sorted(group)), rng.choice([None, 0, 1, 3, -1, 1e300, "x", [], [1], {}, True, False])
        group[key], kind = value, f"{key} = {value}"
        arrays[name] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    else:
        kind, arrays[name] = wrong_array(arrays[name], rng)
    np.savez(file := io.BytesIO(), **arrays)
    return f"{name}: {kind}", file.getvalue()


def inconsistent_archive(path, rng):
    """One wrong value, in place."""
    key, array = rng.choice(list(read_archive(path)))
    while (changed := wrong_array(array, rng))[1].shape != array.shape or changed[1].dtype != array.dtype:
        pass

    def stored(values):
        rows = values.view(np.uint8).reshape(-1, 4)
        return (np.insert(rows, 0, 4, axis=1) if values.dtype.kind == "i" else rows).tobytes()

    return f"{key}: {changed[0]}", path.read_bytes().replace(stored(array), stored(changed[1]))


def damage(name, trials, rng, tally):
    """No crash, hang or traceback. A file with a checksum is refused, unless it still gives exactly the same result."""
    path, expected = Path("in", name), {}
    guards = {"feats": "mfcc.stamp", "formants": "formants.stamp"}
    guard = path.with_name(guards.get(path.stem, f"{path.stem}.seal")) if path.suffix == ".ark" else None
    whole = {file: file.read_bytes() for file in filter(None, (path, guard))}
    for command in READERS[name]:
        reset()
        quietly(command)
        expected[command] = contents()
    for _ in range(trials):
        command, checked = rng.choice(READERS[name]), path.suffix == ".npz" or (guard and guard.suffix == ".seal")
        kind, data = damaged_bytes(whole[path], rng)
        if path.suffix in (".npz", ".ark") and rng.random() < 0.6:  # get past the checksum
            checked = False
            if path.suffix == ".npz":
                kind, data = inconsistent_bundle(path, rng)
            elif rng.random() < 0.5:
                kind, data = inconsistent_archive(path, rng)
            if guard:
                guard.unlink()
        path.write_bytes(data)
        reset()
        code, message = trial(command)
        tally[f"{'checksummed' if checked else 'other'}: {'accepted' if code == DONE else 'refused'}"] += 1
        if code not in (DONE, REFUSED) or "out of memory" in message:
            yield f"{kind}: `{command}` ended with {code} {message}"
        elif code == DONE and checked and (contents() != expected[command] or (guard and data != whole[path])):
            yield f"{kind}: `{command}` accepted it"
        for file, data in whole.items():
            file.write_bytes(data)


def run(mode, trained, scratch, trials=2, seed=0, *names):
    set_up(Path(trained), Path(scratch).absolute())
    check, everything = {"interrupt": (interrupt, STAGES), "damage": (damage, READERS)}[mode]
    tally = Counter(faults=0)
    for name in names or everything:
        for fault in check(name, int(trials), random.Random(zlib.crc32(f"{seed} {name}".encode())), tally):
            print(f"{name}: {fault}", flush=True)
            tally["faults"] += 1
    print(json.dumps(tally, sort_keys=True))
    return tally["faults"] > 0


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sys.exit(run(*sys.argv[1:]))
