import pickle
import shutil
import struct
import subprocess

import numpy as np
import pytest
from samples import write

from mlseg import MlsegError
from mlseg.formats.archive import ArchiveWriter, read_archive, read_entry, read_index, read_rows, read_shape
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings

RANDOM = np.random.default_rng(0)
MATRICES = {f"é{rows}": RANDOM.normal(3, 10, (rows, 13)).astype(np.float32) for rows in (1, 7, 200)}
MIXED = MATRICES | {
    "double": RANDOM.normal(size=(5, 3)).T,
    "vector": RANDOM.normal(size=4).astype(np.float32),
    "doubles": RANDOM.normal(size=4),
    "integers": np.array([0, -5, 2**31 - 1], np.int32),
    "none": np.zeros(0, np.int32),
}


def save(folder, arrays):
    with Output(folder, "test", Settings()) as output, ArchiveWriter(output, "a") as archive:
        for key, array in arrays.items():
            archive.write(key, array)
    return folder / "a.ark", folder / "a.scp"


def test_round_trip_in_an_awkward_folder(tmp_path):
    ark, scp = save(tmp_path / "it's $HOME: 1", MIXED)
    index = pickle.loads(pickle.dumps(read_index(scp)))
    for found in (dict(read_archive(ark)), {key: read_entry(entry) for key, entry in index.items()}):
        assert list(found) == list(MIXED)
        for key, array in MIXED.items():
            np.testing.assert_array_equal(found[key], array, strict=True)


def test_a_copied_or_moved_pair_reads_its_own_archive(tmp_path):
    save(tmp_path / "first", MATRICES)
    shutil.copytree(tmp_path / "first", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    save(tmp_path / "first", {key: -matrix for key, matrix in MATRICES.items()})
    (tmp_path / "copy").rename(tmp_path / "moved")
    np.testing.assert_array_equal(read_entry(read_index(tmp_path / "moved/a.scp")["é7"]), MATRICES["é7"])


def test_truncation_is_never_silent(tmp_path):
    small = {key: MIXED[key] for key in ("é1", "double", "vector", "integers")}
    ark, scp = save(tmp_path, small)
    data = ark.read_bytes()
    boundaries = {entry.offset - len(key.encode()) - 1 for key, entry in read_index(scp).items()}
    for size in set(range(len(data))) - boundaries:
        with pytest.raises(MlsegError, match=r"cut\.ark"):
            list(read_archive(write(tmp_path / "cut.ark", data[:size])))


@pytest.mark.parametrize(
    "body",
    [
        b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1),
        b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 0),
        b"\0BFV " + struct.pack("<bi", 4, -1),
        b"\0B" + struct.pack("<bi", 4, 2**30),
        b"\0BCM " + struct.pack("<ffii", 0, 1, 2**30, 2**30),
        b"\0BCM2 " + struct.pack("<ffii", np.nan, 1, 1, 1),
        b" [ 1 2 3 ]\n",
    ],
)
def test_absurd_sizes_and_text_are_refused(tmp_path, body):
    with pytest.raises(MlsegError, match=r"bad\.ark"):
        list(read_archive(write(tmp_path / "bad.ark", b"key " + body + bytes(64))))


def test_flipped_bits_give_an_error_or_no_more_than_the_file_holds(tmp_path):
    data = save(tmp_path, {key: MIXED[key] for key in ("é1", "double", "integers")})[0].read_bytes()
    refused = 0
    for bit in range(0, 8 * len(data), 3):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            assert sum(a.nbytes for _, a in read_archive(write(tmp_path / "x.ark", bytes(damaged)))) < len(data)
        except MlsegError:
            refused += 1
    assert refused > 50


def test_an_index_never_runs_a_command(tmp_path):
    with pytest.raises(MlsegError, match=r"a\.scp:1"):
        read_index(write(tmp_path / "a.scp", "key cat a.ark |\n"))


@pytest.mark.parametrize(("method", "token"), [(None, b"FM "), (2, b"CM "), (3, b"CM2 "), (5, b"CM3 ")])
def test_kaldi_reads_ours_and_we_read_kaldis(tmp_path, peer, method, token):
    _, scp = save(tmp_path / "with space", MATRICES)
    options = ["--compress=true", f"--compression-method={method}"] if method else []
    theirs, plain = tmp_path / "theirs", tmp_path / "plain.ark"
    subprocess.run([peer("copy-feats"), *options, f"scp:{scp}", f"ark,scp:{theirs}.ark,{theirs}.scp"], check=True)
    subprocess.run([peer("copy-feats"), f"ark:{theirs}.ark", f"ark:{plain}"], check=True)
    assert theirs.with_suffix(".ark").read_bytes().count(b"\0B" + token) == len(MATRICES)
    index, expanded = read_index(theirs.with_suffix(".scp")), dict(read_archive(plain))
    for key, matrix in MATRICES.items():
        assert read_entry(index[key]).dtype == np.float32
        np.testing.assert_allclose(read_entry(index[key]), expanded[key], atol=1e-4)
        np.testing.assert_allclose(expanded[key], matrix, atol=0.3 if method else 0)


@pytest.mark.parametrize(("program", "key"), [("copy-int-vector", "integers"), ("copy-vector", "vector")])
def test_kaldi_copies_our_vectors_byte_for_byte(tmp_path, peer, program, key):
    ark, _ = save(tmp_path, {key: MIXED[key]})
    copied = subprocess.run([peer(program), f"ark:{ark}", "ark:-"], check=True, capture_output=True)
    assert copied.stdout == ark.read_bytes()


def test_kaldi_reads_our_codes_and_any_rows_can_be_read_alone(tmp_path, peer):
    codes = np.random.default_rng(0).integers(0, 256, (20, 6), np.uint8)
    with Output(tmp_path, "test", Settings()) as output, ArchiveWriter(output, "codes") as archive:
        archive.write_codes("a", codes, -3.0, 0.25)
        archive.write("b", -3 + 0.25 * codes)
    for name, options in {"plain": [], **{n: ["--compress", f"--compression-method={n}"] for n in "23"}}.items():
        target = f"ark,scp:{tmp_path}/{name}.ark,{tmp_path}/{name}.scp"
        subprocess.run([peer("copy-feats"), *options, f"scp:{tmp_path}/codes.scp", target], check=True)
    for name in ("codes", "plain", "2", "3"):
        for entry in read_index(tmp_path / f"{name}.scp").values():
            np.testing.assert_allclose(whole := read_entry(entry), -3 + 0.25 * codes, atol=0.3 if name == "2" else 1e-3)
            assert read_shape(entry) == (20, 6)
            for begin, end in [(3, 9), (-4, 2), (15, 99), (7, 7), (30, 40)]:
                np.testing.assert_array_equal(read_rows(entry, begin, end), whole[max(0, begin) : end])
