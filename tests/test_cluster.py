"""Stages through a real `dask scheduler` and two `dask worker` processes, all on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from mlseg import MlsegError, stages
from mlseg.formats.archive import read_archive
from mlseg.formats.wav import write_wav
from mlseg.model.model import read_model
from mlseg.runtime.settings import bundled

distributed = pytest.importorskip("distributed")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The workers run in a folder of their own, so a relative path that reaches them fails."""
    folder, processes = tmp_path_factory.mktemp("dask"), {}
    file = folder / "scheduler.json"

    def start(name, *arguments):
        local = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            file,
        ]
        with (folder / f"{name}.log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *local]
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            processes[name] = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=environment)

    try:
        start("scheduler", "scheduler", "--port", "0")
        for name in ("one", "two"):
            start(name, "worker", "--nthreads", "1", "--no-nanny", "--name", name)
        address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(address=address, client=client, processes=processes)
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def test_every_parallel_stage_gives_what_it_gives_locally(cluster, trained, tmp_path, monkeypatch):
    model, graph = trained / "model", trained / "graph"

    def pipeline(name, **where):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        stages.prepare("demo", os.path.relpath(trained / "audio"), "data", part="test", **where)
        stages.validate("data", **where)
        stages.mfcc("data", **where)
        stages.formants("data", **where)
        stages.init("data", "first", earlier=model, **where)
        stages.train("data", model, "adapted", adapt=True, iterations=2, **where)
        stages.mmi("data", "adapted", graph, "mmi", iterations=1, **where)
        stages.align("data", "mmi", "align", **where)
        stages.decode("data", "mmi", graph, "decode", **where)
        stages.transcribe(model, *sorted((trained / "audio/test/test000").iterdir()), graph=graph, out="words", **where)
        stages.infer("data", model, "infer", **where)
        stages.rescorer("target", "data", model, "rescorer", iterations=1, **where)
        stages.rescore("data", "mmi", "decode", "rescorer", "rescore", weight=0.01, **where)
        return tmp_path / name

    local, remote = pipeline("local", jobs=1), pipeline("remote", scheduler=cluster.address)
    for name in ("decode/hyp.txt", "align/phones.ctm", "rescore/nbest.csv"):
        assert (remote / name).read_text() == (local / name).read_text()
    for path in local.glob("*/*.ark"):
        pairs = zip(read_archive(path), read_archive(remote / path.relative_to(local)), strict=True)
        assert all(np.array_equal(one[1], other[1]) for one, other in pairs), path
    for name in ("first", "mmi"):
        assert np.array_equal(*(read_model(root / name).parameters.means for root in (local, remote)))
    plugins = cluster.client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if name.startswith("mlseg")]
    assert all(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_workers_warning_reaches_the_user(cluster, tmp_path, caplog):
    write_wav(tmp_path / "loud.wav", np.sign(np.sin(np.arange(16000) / 20)), 16000)
    (tmp_path / "wav.scp").write_text(f"loud {tmp_path / 'loud.wav'}\n")
    stages.mfcc(tmp_path, scheduler=cluster.address)
    assert sum("clip" in message and "loud.wav" in message for message in caplog.messages) == 1


def test_the_words_are_the_same_when_a_worker_is_killed(cluster, trained, tmp_path):
    arguments = trained / "train", trained / "model", trained / "graph"
    stages.decode(*arguments, tmp_path / "local", beam=30, jobs=1)
    victim = next(
        key for key, name in cluster.client.run(lambda dask_worker: dask_worker.name).items() if name == "two"
    )
    with ThreadPoolExecutor(1) as pool:
        stage = pool.submit(stages.decode, *arguments, tmp_path / "remote", beam=30, scheduler=cluster.address)
        archive = tmp_path / "remote/.mlseg/decode.partial"
        wait_until(lambda: stage.done() or (any(archive.glob("lat.ark")) and cluster.client.processing()[victim]))
        cluster.processes["two"].kill()
        assert not stage.done()
        stage.result()
    assert len(cluster.client.nthreads()) == 1
    assert (tmp_path / "remote/hyp.txt").read_text() == (tmp_path / "local/hyp.txt").read_text()


def test_a_bad_address_is_a_plain_error(trained, tmp_path):
    with pytest.raises(MlsegError, match="cannot reach a Dask scheduler"):
        stages.align(trained / "test", trained / "model", tmp_path, scheduler="nonsense://127.0.0.1:1")


@pytest.mark.parametrize("kind", ["slurm", "sge", "pbs", "lsf"])
def test_the_queue_config_makes_a_job_script(kind):
    import dask

    jobqueue = pytest.importorskip("dask_jobqueue")
    config = yaml.safe_load((bundled("conf") / "dask/jobqueue.yaml").read_text())
    assert config["distributed"]["comm"]["require-encryption"] is True
    with dask.config.set({f"jobqueue.{kind}.{key}": value for key, value in config["jobqueue"][kind].items()}):
        job = getattr(jobqueue, f"{kind.upper()}Cluster").job_cls
        script = job(scheduler="tls://127.0.0.1:1", name="w").job_script()
    assert all(text in script for text in ("mlseg", "--nthreads 4", "OPENBLAS_NUM_THREADS=1"))
