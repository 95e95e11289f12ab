import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from mlseg.cli import main


def pytest_collection_modifyitems(items):
    """The recipes take minutes each, so they go first, and no core waits for one of them at the end."""
    items.sort(key=lambda item: item.path.name != "test_recipes.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Escapes the file names in a log that are not UTF-8, which a worker could not send with its report."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session")
def run():
    """Run `mlseg ARGUMENTS...`. It must succeed, or with `fails=True` end with an error message and no traceback."""

    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def corpus():
    """The folder of a corpus under $MLSEG_CORPORA; skips the test without it."""

    def find(name):
        root = os.environ.get("MLSEG_CORPORA")
        if not root or not (Path(root) / name).is_dir():
            pytest.skip(f"needs $MLSEG_CORPORA/{name}")
        return Path(root) / name

    return find


@pytest.fixture(scope="session")
def peer():
    """The path of another toolkit's program, on $MLSEG_PEERS or $PATH; skips the test without it."""

    def find(name):
        return (
            shutil.which(name, path=os.environ.get("MLSEG_PEERS", ""))
            or shutil.which(name)
            or pytest.skip(f"needs {name}")
        )

    return find


@pytest.fixture(scope="session")
def trained(run, tmp_path_factory):
    """A folder with a small synthetic corpus taken through every stage. Tests must not write into it.

    It holds audio/, the data directories train/ and test/, lang/, lm.arpa, hmm/, model/, graph/ and decode/.
    """
    from mlseg.corpus.synthetic import make_demo_corpus
    from mlseg.runtime.settings import bundled
    from mlseg.runtime.workers import Workers

    root = tmp_path_factory.mktemp("trained")
    make_demo_corpus(root / "audio", Workers(), train_speakers=16, test_speakers=4, utterances=8)
    for part in ("train", "test"):
        run("prepare", "demo", root / "audio", root / part, "--part", part)
        run("mfcc", root / part)
        run("formants", root / part)
    run("lang", root / "lang", "--lexicon", root / "audio/lexicon.txt")
    run("lm", root / "train/text", root / "lm.arpa", "--lang", root / "lang", "--order", 2)
    run(
        "init", root / "train", root / "hmm", "--lang", root / "lang", "--config", bundled("conf") / "models/start.yaml"
    )
    run("init", root / "train", root / "first", "--earlier", root / "hmm", "--leaves", 64)
    run("train", root / "train", root / "first", root / "model", "--iterations", 4)
    run("graph", root / "model", root / "graph", "--lm", root / "lm.arpa")
    run("decode", root / "test", root / "model", root / "graph", root / "decode")
    return root


@pytest.fixture(scope="module")
def final(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("final")
    for path in (trained / "model/model.npz", trained / "graph/graph.npz"):
        shutil.copy(path, folder)
    return folder
