"""Live recognition, through the command and through `Listener`."""

import json
import signal
import subprocess
import sys
import tracemalloc
import types
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner

from mlseg import MlsegError
from mlseg.arrays import Listener
from mlseg.cli import main
from mlseg.formats.datadir import read_data
from mlseg.language.wer import edit_distance

RATE = 16000
NOISE = np.random.default_rng(0).normal(0, 10, RATE).astype(np.int16)  # a second of a quiet room


@pytest.fixture(scope="module")
def adapted(run, trained, tmp_path_factory):
    """A speaker-adapted model with a convolutional network, and its graph."""
    folder = tmp_path_factory.mktemp("adapted")
    run("train", trained / "train", trained / "model", folder / "sat", "--adapt", "--iterations", 3)
    run("network", trained / "train", folder / "sat", folder / "final", "--convolutional", "--width", 32, "--epochs", 6)
    (folder / "final/graph.npz").symlink_to(trained / "graph/graph.npz")
    return folder / "final"


def joined(utterances):
    return np.concatenate(
        [part for each in utterances for part in (soundfile.read(each.audio, dtype="int16")[0], NOISE)]
    )


@pytest.fixture(scope="module")
def said(trained):
    """Two speakers, one after the other."""
    return read_data(trained / "test")[:16]


def hear(model, samples, block=1600, rate=RATE):
    listener = Listener(model, rate)
    fed = [heard for at in range(0, len(samples), block) for heard in listener.feed(samples[at : at + block])]
    return fed + listener.finish()


def finals(results):
    return [heard for heard in results if heard.final]


def errors(said, texts):
    return edit_distance([word for each in said for word in each.words], " ".join(texts).split())


def listen(*arguments, data=b""):
    return CliRunner().invoke(main, ["listen", *map(str, arguments)], input=data, catch_exceptions=False)


def test_each_utterance_has_partial_results_and_then_its_words_at_their_times(adapted, said):
    results = hear(adapted, joined(said))
    assert len(finals(results)) == len(said) and errors(said, (each.text for each in finals(results))) <= 5
    ends = np.cumsum([len(joined([each])) / RATE for each in said])
    for heard, start, end in zip(finals(results), [0, *ends], ends, strict=False):
        assert (
            start - 0.1 < heard.words[0].start < heard.words[-1].end < heard.seconds < min(end, heard.words[-1].end + 1)
        )
        partials = [each for each in results if start < each.seconds < end and not each.final]
        assert partials[0].seconds < heard.words[0].end + 0.4 and not partials[0].words
    last_partials = [before.text for before, heard in pairwise(results) if heard.final]
    assert errors(said, last_partials) <= 12


def test_results_do_not_depend_on_the_blocks_or_the_type_of_the_samples(adapted, said):
    samples = joined(said[:3])
    runs = hear(adapted, samples, 37), hear(adapted, samples, len(samples)), hear(adapted, samples[:, None] / 32768)
    first, *others = ([heard[:3] for heard in results] for results in runs)
    assert first and others == [first, first]


def test_another_rate_and_a_much_quieter_stream_give_the_same_words(final, said):
    samples = joined(said[:4]) / 32768
    runs = hear(final, samples), hear(final, soxr.resample(samples, RATE, 44100), rate=44100), hear(final, samples / 20)
    first, *others = ([heard.text for heard in finals(results)] for results in runs)
    assert len(first) == 4 and others == [first, first]


def test_noise_silence_and_nothing_give_no_results(final):
    for samples in (np.tile(NOISE, 5) * 100, np.zeros(3 * RATE), NOISE[:100], NOISE[:0]):
        assert hear(final, samples) == []


def test_speech_without_pauses_is_still_divided(final, said):
    trimmed = (soundfile.read(each.audio)[0] for each in said[:8] * 4)
    samples = np.concatenate([own[slice(*np.flatnonzero(np.abs(own) > 0.02)[[0, -1]])] for own in trimmed])
    results = finals(hear(final, samples))
    assert len(samples) > 35 * RATE and np.diff([0, *(each.seconds for each in results)]).max() < 31
    assert errors(said[:8] * 4, (each.text for each in results)) < 0.25 * sum(len(each.words) for each in said[:8] * 4)


def test_memory_stops_growing(adapted, said, monkeypatch):
    monkeypatch.setattr("mlseg.live.voice.MAX_FRAMES", 2000)
    listener, samples, sizes = Listener(adapted, RATE), joined(said[:8]), []
    tracemalloc.start()
    for _ in range(4):
        assert listener.feed(np.concatenate([samples, np.tile(NOISE, 10)]))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 100_000  # the cepstra of two rounds alone would be 400 kB


def test_the_command_prints_final_lines_or_every_result(final, said):
    samples = joined(said[:2])
    results = hear(final, samples)
    assert listen(final, "-", data=samples.tobytes() + b"\0").stdout.splitlines() == [x.text for x in finals(results)]
    lines = list(map(json.loads, listen(final, "-", "--format", "json", data=samples.tobytes()).stdout.splitlines()))
    assert [(line["text"], line["final"]) for line in lines] == [heard[:2] for heard in results]
    assert [word["word"] for word in lines[-1]["words"]] == lines[-1]["text"].split()


def test_words_come_before_the_pipe_closes_and_ctrl_c_finishes_the_utterance(final, said):
    samples = soundfile.read(said[0].audio, dtype="int16")[0]
    command = [sys.executable, "-m", "mlseg", "listen", final, "-", "--format", "json", "--pause", "5"]

    def heed_ctrl_c():  # a shell's background jobs, and all that they start, ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process:
        process.stdin.write(samples[:30_000].tobytes())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["final"] is False
        process.send_signal(signal.SIGINT)
        last = json.loads(process.stdout.readlines()[-1])
    assert process.returncode == 0 and last["final"] and last["text"].split()[0] == said[0].words[0]


def test_the_microphone_is_read_at_its_own_rate(final, said, monkeypatch):
    samples = soxr.resample(joined(said[:2]), RATE, 48000)[:, None]

    class InputStream:
        """A stand-in for sounddevice's, which gives all its sound at once and is then unplugged."""

        active = False

        def __init__(self, samplerate, blocksize, channels, dtype, callback):
            assert (samplerate, channels, dtype) == (48000, 1, "int16")
            for at in range(0, len(samples), blocksize):
                callback(samples[at : at + blocksize], blocksize, None, None)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    library = {"InputStream": InputStream, "query_devices": lambda kind: {"default_samplerate": 48000.0}}
    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(PortAudioError=IndexError, **library))
    result = listen(final)
    assert errors(said[:2], result.stdout.splitlines()) <= 1 and "the microphone has stopped" in result.stderr
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert "`microphone` extra" in listen(final).stderr


def test_bad_input_is_refused(final, said, tmp_path):
    with open(said[0].audio, "rb") as file:
        assert "this is a WAV file" in listen(final, "-", data=file.read()).stderr
    assert "use `mlseg transcribe`" in listen(final, said[0].audio).stderr
    assert "`rate` must be" in listen(final, "-", "--rate", 0).stderr
    with pytest.raises(MlsegError, match="nowhere"):
        Listener(tmp_path / "nowhere", RATE)
    listener = Listener(final, RATE)
    for samples in (np.zeros((9, 2)), np.full(9, np.nan), np.full(9, 3000.0), np.zeros(9, int), b"\0\0"):
        with pytest.raises(MlsegError, match="samples: "):
            listener.feed(samples)
