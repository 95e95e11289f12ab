import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np
import pytest
from samples import SAVED_AS, write

from mlseg import MlsegError, stages
from mlseg.runtime.output import Output, whole_file
from mlseg.runtime.pool import start_workers
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings, about, dump_settings, load_settings
from mlseg.runtime.workers import ahead, in_blocks


class Example(Settings, frozen=True):
    floor: Annotated[float, about("", gt=0)] = 1.0
    language: Annotated[str, about("")] = "en"
    fast: Annotated[bool, about("")] = True
    names: Annotated[tuple[str, ...], about("")] = ()
    limit: Annotated[int | None, about("")] = 3


CONFIG = "floor: 1e-3\nlanguage: no\nfast: No\nnames: [007, é]\nlimit: null\n"
LOADED = Example(floor=0.001, language="no", fast=False, names=("007", "é"), limit=None)


def listing(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file() and path.suffix != ".yaml"}


def fill(folder, files, stage="stage"):
    with Output(folder, stage, Example()) as output:
        for name, text in files.items():
            output.write_text(name, text)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_fields_type_decides_what_its_text_means(tmp_path, form):
    assert load_settings(Example, write(tmp_path / "a.yaml", SAVED_AS[form](CONFIG))) == LOADED


def test_flags_override_the_file_and_saved_settings_read_back(tmp_path):
    assert load_settings(Example, write(tmp_path / "a.yaml", CONFIG), floor=2).floor == 2
    for settings in (LOADED, Example(language="null"), Example(language="")):
        assert load_settings(Example, write(tmp_path / "b.yaml", dump_settings(settings))) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flor: 1\n", "unknown setting `flor`"),
        ("floor: 0\n", "`floor`"),
        ("floor: 1,5\n", "`floor`"),
        ("floor: nan\n", "`floor`"),
        ("fast: maybe\n", "`fast`"),
        ("floor: 1\nfloor: 2\n", "`floor` is set twice"),
        ("floor: [1\n", "not valid YAML"),
        ("--floor=1\n", "key: value"),
        ("language: é".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, message):
    with pytest.raises(MlsegError, match=rf"a\.yaml.*{message}"):
        load_settings(Example, write(tmp_path / "a.yaml", text))


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    write(tmp_path / "notes", "mine")
    fill(tmp_path, {"a": "1", "b": "1"})
    fill(tmp_path, {"c": "1"}, "other")
    fill(tmp_path, {"a": "2"})
    assert listing(tmp_path) == {"notes": "mine", "a": "2", "c": "1"}
    assert load_settings(Example, tmp_path / "stage.yaml") == Example()


@pytest.mark.parametrize(("name", "cause"), [("notes", "is not from"), ("a", "has been edited")])
def test_a_users_file_is_never_overwritten(tmp_path, name, cause):
    fill(tmp_path, {"a": "1", "b": "1"})
    write(tmp_path / name, "mine")
    before = listing(tmp_path)
    with pytest.raises(MlsegError, match=cause):
        fill(tmp_path, {"b": "2", name: "2"})
    assert listing(tmp_path) == before


def test_an_interruption_leaves_the_last_output_whole(tmp_path):
    fill(tmp_path, {"a": "1"})
    with pytest.raises(KeyboardInterrupt), Output(tmp_path, "stage", Example()) as output:
        output.write_text("a", "half")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "a") as path:
        path.write_text("half")
        raise KeyboardInterrupt
    assert listing(tmp_path) == {"a": "1"}


def test_a_rerun_follows_a_kill(tmp_path):
    (tmp_path / ".mlseg/stage.partial").mkdir(parents=True)
    for name in (".mlseg/stage.partial/b", ".mlseg/stage.lock", ".partial-c"):
        (tmp_path / name).write_text("half")
    fill(tmp_path, {"b": "1"})
    with whole_file(tmp_path / "c") as path:
        path.write_text("2")
    assert listing(tmp_path) == {"b": "1", "c": "2"}


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), Output(tmp_path / "a/b", "stage", Example()):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", ["inf", float("inf"), "nan"])
def test_a_number_must_be_finite(value):
    with pytest.raises(MlsegError, match="floor"):
        load_settings(Example, floor=value)


def test_runs_into_one_folder_take_turns(tmp_path):
    def add(number):
        with Output(tmp_path, "stage", Example(), additive=True) as output:
            output.write_text(f"{number}", "whole")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(20)))
    assert listing(tmp_path) == {f"{number}": "whole" for number in range(20)}
    fill(tmp_path, {})
    assert listing(tmp_path) == {}


def test_a_ledger_has_no_say_outside_its_folder(tmp_path):
    (tmp_path / "mine.npz").write_text("mine")
    (tmp_path / "out/.mlseg").mkdir(parents=True)
    (tmp_path / "out/.mlseg/stage.json").write_text(f'{{"../mine.npz": [0], "{tmp_path}/mine.npz": [0]}}')
    fill(tmp_path / "out", {})
    assert (tmp_path / "mine.npz").read_text() == "mine"


def test_failures_are_listed_and_too_many_are_an_error(tmp_path):
    tally = Tally("stage")
    tally.done = 1
    tally.fail("u1", "too short")
    with Output(tmp_path, "stage", Example()) as output:
        tally.finish(output)
    assert listing(tmp_path) == {"stage.failed": "u1 too short\n"}
    tally.fail("u2", "empty")
    with pytest.raises(MlsegError, match="1 done, 2 failed"):
        tally.finish()


@pytest.mark.parametrize("jobs", [1, 3])
def test_workers_keep_order_and_take_items_as_they_need_them(jobs):
    items = iter(range(100))
    with start_workers(jobs) as workers:
        results = workers.map(str, items)
        assert [next(results) for _ in range(5)] == list("01234")
        assert next(items) <= 5 + 2 * jobs


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("rows", [0, 1, 48, 49, 500])
def test_blocks_are_joined_in_order_whether_they_give_a_row_for_each_or_one_for_all(jobs, rows):
    values = np.random.default_rng(rows).normal(size=(rows, 3))
    with start_workers(jobs):
        doubled, sums = in_blocks(lambda block: (2 * block, block.sum(0)[None]), values)
    np.testing.assert_array_equal(doubled, 2 * values)
    np.testing.assert_allclose(sums.sum(0), values.sum(0))


def test_a_missing_file_is_one_line_from_the_command_and_from_python(tmp_path, run):
    result = run("score", tmp_path / "absent", tmp_path / "absent", fails=True)
    assert result.output == f"Error: {tmp_path}/absent: No such file or directory\n"
    with pytest.raises(MlsegError, match="absent"):
        stages.score(str(tmp_path / "absent"), "hyp")


@pytest.mark.parametrize("name", stages.SUMMARIES)
def test_every_stage_has_an_example(run, name):
    assert f"mlseg {name} " in run(name, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(("modules", "heavy"), [("mlseg.cli", "numpy"), ("mlseg.stages._mfcc", "numba scipy librosa")])
def test_start_up_imports_nothing_heavy(modules, heavy):
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert set(loaded.split()).isdisjoint(heavy.split())


def test_the_tracker_s_stored_kernels_load_without_scipy_linalg():
    script = """import sys, numpy, mlseg.arrays
mlseg.arrays.formants(numpy.sin(numpy.arange(8000) / 9) / 2, 16000)
print(*sys.modules)"""
    for _ in range(2):  # the first run may compile them
        loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert "mlseg.formants.pitch" in loaded.split() and "scipy.linalg" not in loaded.split()


def test_items_made_ahead_come_in_order_and_their_error_comes_in_its_turn():
    made = []

    def items():
        for number in range(4):
            made.append(number)
            yield number
        raise MlsegError("no more")

    coming = ahead(items())
    assert [next(coming), next(coming)] == [0, 1] and len(made) <= 3
    assert [next(coming), next(coming)] == [2, 3]
    with pytest.raises(MlsegError, match="no more"):
        next(coming)
    assert list(ahead(iter([0, (), ""]))) == [0, (), ""]
