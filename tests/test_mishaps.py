"""A short seeded run of mishaps.py, and the kinds of damage that chance would rarely find."""

import json
import shutil
import subprocess
import sys

import mishaps
import numpy as np
import pytest

from mlseg import MlsegError, stages
from mlseg.graph.graph import read_graph
from mlseg.model.model import read_model


def test_every_stage_is_covered():
    assert mishaps.STAGES.keys() | mishaps.WRITE_NOTHING == stages.SUMMARIES.keys()


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and caps memory")
@pytest.mark.parametrize(("mode", "trials"), [("interrupt", 2), ("damage", 5)])
def test_no_mishap_gives_a_crash_or_a_wrong_result(trained, tmp_path, mode, trials):
    command = [sys.executable, mishaps.__file__, mode, trained, tmp_path / "scratch", str(trials)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    tally = json.loads(result.stdout)
    assert sum(count for name, count in tally.items() if name.endswith(("interrupted", "refused"))) > 20


def edited(source, target, edit):
    arrays = dict(np.load(source))
    metadata = json.loads(arrays["metadata"].tobytes())
    edit(arrays, metadata)
    np.savez(target, **arrays | {"metadata": np.frombuffer(json.dumps(metadata).encode(), np.uint8)})
    return target


def put(name, at, value):
    def edit(arrays, _):
        arrays[name][at] = value

    return edit


def silent_cycle(arrays, _):
    arrays["arcs"]["target"][arrays["nodes"]["first"][1]] = 1


@pytest.mark.parametrize(
    "edit",
    [
        put("tree.nodes", (0, slice(2, None)), 0),  # a loop
        put("tree.nodes", (0, 1), 10**6),
        put("tree.unit_of_state", -1, 0),
        put("parameters.state", -1, 0),
        put("parameters.class_of_state", 0, -1),
        put("parameters.noise", (0, 0, 0), -1),
        put("parameters.means", 0, np.nan),
        put("parameters.basis.span", 0, 9),
        lambda arrays, _: arrays.update({"frontend.matrix": arrays["frontend.matrix"][:, 1:]}),
        lambda _, metadata: metadata["settings"].update(max_duration=15),
    ],
)
def test_an_inconsistent_model_is_refused(trained, tmp_path, edit):
    with pytest.raises(MlsegError, match=r"model\.npz: damaged"):
        read_model(edited(trained / "model/model.npz", tmp_path / "model.npz", edit))


@pytest.mark.parametrize(
    "edit",
    [
        silent_cycle,
        put("nodes", -1, (10**6, 0, 0)),
        put("nodes", -1, (0, 2**31 - 1, 2)),
        put("arcs", 0, (-1, 1, 0)),
        put("arcs", 0, (0, 2**20 + 1, 0)),
        put("arcs", 0, (0, 1, np.nan)),
        put("word", -1, 10**6),
    ],
)
def test_an_inconsistent_graph_is_refused(trained, tmp_path, edit):
    with pytest.raises(MlsegError, match=r"graph\.npz: damaged"):
        read_graph(edited(trained / "graph/graph.npz", tmp_path / "graph.npz", edit), read_model(trained / "model"))


def test_a_later_format_is_refused_as_such(run, trained, tmp_path):
    def refusal(*arguments):
        return "later release (format 99); upgrade mlseg" in run(*arguments, fails=True).stderr

    test, model, graph, out = trained / "test", trained / "model", trained / "graph", tmp_path / "out"
    for folder in (model, graph):
        edited(folder / f"{folder.name}.npz", tmp_path / f"{folder.name}.npz", lambda _, data: data.update(version=99))
    assert refusal("decode", test, tmp_path, graph, out) and refusal("decode", test, model, tmp_path, out)
    for folder, name in ((trained / "decode", "lat"), (model, "ali")):
        (shutil.copytree(folder, tmp_path / name) / f"{name}.seal").write_text('{"version": 99, "more": []}')
    assert refusal("lattice", "nbest", tmp_path / "lat") and refusal("train", trained / "train", tmp_path / "ali", out)
