"""What phones and cameras record, joined files, pipes and Kaldi's audio archives."""

import io
import os
import subprocess
import sys
import threading
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
from samples import buzz, write

from mlseg import MlsegError
from mlseg.features.audio import audio_info, read_audio, utterances_from_files
from mlseg.formats import media
from mlseg.formats.datadir import read_data
from mlseg.runtime.once import Memo, notice, stage_scope
from mlseg.runtime.pool import start_workers

RECORDERS = {
    "a.m4a": ("ipod", "aac"),
    "lossless.m4a": ("ipod", "alac"),
    "a.mp4": ("mp4", "aac"),
    "a.mov": ("mov", "pcm_s24le"),
    "a.webm": ("webm", "libopus"),
    "a.mkv": ("matroska", "flac"),
    "a.caf": ("caf", "alac"),
    "a.wma": ("asf", "wmav2"),
    "a.aac": ("adts", "aac"),
    "a.mts": ("mpegts", "ac3"),
    "mp3.wav": ("wav", "libmp3lame"),
}


def sweep(rate, seconds=1.0):
    """A rising tone, which matches itself at one shift alone."""
    times = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * (300 + 400 * times) * times)


def encode(path, form, codec, tracks, rate=48000, picture=False):
    """Each track is (channels, samples)."""
    with av.open(str(path), "w", form) as container:
        video = container.add_stream("mpeg4", 10, width=32, height=32) if picture else None
        layouts = [("mono", "stereo")[len(track) - 1] for track in tracks]
        streams = [container.add_stream(codec, rate, layout=layout, bit_rate=96000) for layout in layouts]
        if video:
            still = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            container.mux([*video.encode(still), *video.encode()])
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.array(track, np.float32), "fltp", layout)
            frame.sample_rate, frame.pts = rate, 0
            container.mux([*stream.encode(frame), *stream.encode()])
    return utterances_from_files([path])[0]


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    plain = encode(tmp_path / "a.mkv", "matroska", "flac", [[sweep(48000)]])
    data = (tmp_path / "a.mkv").read_bytes()
    assert b"Lavf" in data
    tagged = file(tmp_path / "b.mkv", data.replace(b"Lavf", b"caf\xe9"))
    np.testing.assert_array_equal(read_audio(tagged, 16000), read_audio(plain, 16000))


def encoded(samples, rate, kind):
    form, _, subtype = kind.partition("/")
    soundfile.write(data := io.BytesIO(), samples, rate, subtype or None, format=form)
    return data.getvalue()


def file(path, data):
    return utterances_from_files([write(path, data)])[0]


def best_match(samples, expected):
    """The shift at which `expected` is found, and its correlation there."""
    size = len(samples) + len(expected)
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(expected, size).conj(), size)
    shift = (products.argmax() + len(expected)) % size - len(expected)
    return shift, products.max() / 32768 / (expected @ expected)


@pytest.mark.parametrize("name", RECORDERS)
def test_each_channel_of_what_devices_record_is_read(tmp_path, caplog, name):
    sides = sweep(48000), sweep(48000)[::-1]
    utterance = encode(tmp_path / name, *RECORDERS[name], [sides], picture=name in ("a.mp4", "a.mov", "a.mkv"))
    assert audio_info(utterance) == (48000, pytest.approx(1, abs=0.06), 2)
    for channel, expected in enumerate((sweep(16000), sweep(16000)[::-1])):
        shift, likeness = best_match(read_audio(utterance, 16000, channel=channel), expected)
        # Some containers do not record the encoder's delay.
        assert abs(shift) <= (700 if name in ("a.wma", "a.aac", "a.mts", "mp3.wav") else 1) and 0.9 < likeness < 1.1
    assert not caplog.text


def test_a_silent_film_is_refused_and_a_second_track_is_named(tmp_path, caplog):
    with pytest.raises(MlsegError, match=r"a\.mp4: the file has no sound track"):
        read_audio(encode(tmp_path / "a.mp4", "mp4", "aac", [], picture=True), 16000)
    read_audio(encode(tmp_path / "b.mp4", "mp4", "aac", [[sweep(48000)]] * 2), 16000)
    assert "b.mp4: of its 2 sound tracks, only track 1 is read" in caplog.text


@pytest.mark.parametrize("kind", ["MP3", "OGG/VORBIS", "OGG/OPUS", "FLAC", "WAV"])
@pytest.mark.parametrize("second", ["the same", "another rate and layout"])
def test_joined_files_are_read_whole(tmp_path, kind, second):
    first = encoded(sweep(16000, 2), 16000, kind)
    other = first if second == "the same" else encoded(np.column_stack([sweep(48000, 2)] * 2), 48000, kind)
    utterance = file(tmp_path / "joined", first + other)
    samples = read_audio(utterance, 16000)
    assert len(samples) / 16000 == pytest.approx(audio_info(utterance).seconds, abs=1e-3) == pytest.approx(4, abs=0.2)
    for half in (samples[:32000], samples[32000:]):
        assert 0.85 < best_match(half, sweep(16000, 2))[1] < 1.5


def test_a_joined_part_that_cannot_be_read_is_named(tmp_path, caplog):
    data = encoded(buzz(), 16000, "OGG/OPUS")
    assert audio_info(file(tmp_path / "a.opus", data + data[:40])).seconds == 1
    assert "a file joined on at 1.0 s cannot be read" in caplog.text


def test_a_single_ogg_file_gives_libsndfiles_samples(tmp_path):
    utterance = file(tmp_path / "a.opus", encoded(buzz(), 16000, "OGG/OPUS"))
    expected = 32768 * soundfile.read(utterance.audio, dtype="float32")[0]
    np.testing.assert_array_equal(read_audio(utterance, 16000), expected)


def test_damage_in_the_middle_is_named_and_later_times_stay_right(tmp_path, caplog):
    whole = np.tile(buzz(), 6)
    data = bytearray(encoded(whole, 16000, "FLAC"))
    data[len(data) // 2 : len(data) // 2 + 9000] = bytes(9000)
    samples = read_audio(file(tmp_path / "a.flac", bytes(data)), 16000)
    assert len(samples) == len(whole) and "a.flac: some of its sound is damaged" in caplog.text
    np.testing.assert_allclose(samples[-16000:], 32768 * whole[-16000:], atol=1.01)


def test_a_wav_file_is_read_past_a_length_that_was_not_kept_up_but_not_into_a_tag(tmp_path):
    start, whole = (encoded(samples, 16000, "WAV/PCM_24") for samples in (buzz()[:1000], buzz()))
    for data in (start + whole[len(start) :], whole + b"ID3" + bytes(9000)):
        np.testing.assert_allclose(read_audio(file(tmp_path / "a.wav", data), 16000), 32768 * buzz(), atol=0.01)


def test_bytes_that_no_chunk_of_a_wav_file_accounts_for_are_named(tmp_path, caplog):
    start, whole = (encoded(np.zeros(count), 16000, "WAV") for count in (16000, 48000))
    read_audio(file(tmp_path / "a.wav", whole[:8] + start[8:] + whole[len(start) :]), 16000)
    assert "ends the audio at 1.0 s, so the last 67% of the file is not read" in caplog.text


def test_the_segments_of_a_compressed_recording_share_one_decoding(tmp_path, monkeypatch):
    utterance, calls, decode = encode(tmp_path / "a.m4a", "ipod", "aac", [[sweep(16000, 4)]], 16000), [], media.decode
    monkeypatch.setattr(media, "decode", lambda *arguments: calls.append(1) or decode(*arguments))
    segments = [replace(utterance, start=step / 10, end=(step + 1) / 10) for step in reversed(range(40))]
    with start_workers(3) as workers:
        parts = list(workers.map(lambda segment: read_audio(segment, 16000), segments))
    np.testing.assert_array_equal(np.concatenate(parts[::-1]), read_audio(utterance, 16000)[:64000])
    assert len(calls) == 1
    encode(tmp_path / "a.m4a", "ipod", "aac", [[sweep(16000)]], 16000)
    assert audio_info(utterance).seconds < 1.1


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n{other}\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.mp3"])
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist, name):
    monkeypatch.chdir(tmp_path)
    other = encode(tmp_path / "other.aac", "adts", "aac", [[sweep(48000)]])
    with pytest.raises(MlsegError, match="not a recording"):
        read_audio(file(tmp_path / name, playlist.format(other=other.audio)), 16000)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3"])
def test_a_pipe_can_be_read_more_than_once(tmp_path, kind):
    data = encoded(np.column_stack([buzz(), buzz(seed=1)]), 16000, kind)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    utterance = utterances_from_files([pipe])[0]
    with stage_scope():
        assert audio_info(utterance) == (16000, 1, 2)
        np.testing.assert_array_equal(read_audio(utterance, 16000), read_audio(file(tmp_path / "a", data), 16000))


@pytest.mark.parametrize("kind", ["wav", "aiff", "au", "flac", "ogg", "sph"])
def test_what_sox_streams_is_read_without_a_warning(peer, tmp_path, caplog, kind):
    command = [peer("sox"), "-t", "s16", "-r", "16000", "-c", "1", "-", "-t", kind, "-"]
    done = subprocess.run(command, input=(32768 * buzz()).astype("<i2").tobytes(), capture_output=True, check=True)
    samples = read_audio(file(tmp_path / "a", done.stdout), 16000)
    assert len(samples) == 16000 and best_match(samples, buzz()) == (0, pytest.approx(1, abs=0.05))
    assert not caplog.text


def test_a_dash_is_standard_input():
    command = [sys.executable, "-m", "mlseg", "formants", "-", "--jobs", "1"]
    done = subprocess.run(command, input=encoded(buzz(), 16000, "WAV"), capture_output=True, check=True)
    assert done.stdout.count(b"\nstdin,") == 98


def test_kaldis_audio_archives_are_read(peer, tmp_path):
    sounds = {key: buzz(seconds=0.3, seed=seed) for seed, key in enumerate("ab")}
    for key, samples in sounds.items():
        write(tmp_path / f"{key}.wav", encoded(samples, 16000, "WAV"))
    write(tmp_path / "in.scp", "a a.wav\nb b.wav\n")
    command = [peer("wav-copy"), "scp:in.scp", "ark,scp:wav.ark,wav.scp"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    for utterance, samples in zip(read_data(tmp_path), sounds.values(), strict=True):
        np.testing.assert_allclose(read_audio(utterance, 16000), 32768 * samples, atol=1.01)
    with pytest.raises(MlsegError, match="no WAV audio at this offset"):
        read_audio(replace(utterance, audio=f"{tmp_path}/wav.ark:3"), 16000)


@pytest.mark.parametrize(
    ("samples", "kind", "is_clipped"),
    [
        (np.clip(20 * buzz(), -1, 1), "WAV", True),
        (np.clip(20 * buzz(), -1, 1) / 4, "WAV", True),
        (np.clip(20 * buzz(), -1, 1), "MP3", True),
        (np.column_stack([buzz(), np.clip(20 * buzz(seed=1), -1, 1)]), "WAV", True),
        (buzz() / abs(buzz()).max(), "WAV", False),
        (sweep(16000) / 0.3, "WAV", False),
        (np.sign(buzz()) / 32768, "WAV", False),
    ],
)
def test_heavy_clipping_gets_one_warning(tmp_path, caplog, samples, kind, is_clipped):
    utterance = file(tmp_path / "a", encoded(samples, 16000, kind))
    read_audio(utterance, 16000)
    read_audio(utterance, 8000)
    assert caplog.text.count("heavily clipped") == is_clipped


def test_notices_past_the_first_few_are_counted_and_forgotten_with_the_stage(caplog):
    for _ in range(2):
        with stage_scope():
            for number in [*range(25), 0, 24]:
                notice("things", f"thing {number}")
    own = [message for message in caplog.messages if "thing" in message]
    assert own == 2 * [*(f"thing {number}" for number in range(20)), "and 5 more things"]


def test_a_memo_drops_the_least_recently_used_when_it_is_full():
    memo, made = Memo(10, 5, len), []
    for key in ["aa", "bb", "aa", "cc", "aa", "bb", "too large", "too large"]:
        memo.get(key, lambda key=key: made.append(key) or key)
    assert made == ["aa", "bb", "cc", "bb", "too large"]
