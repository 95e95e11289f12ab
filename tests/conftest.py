import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from mlseg.cli import main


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
