import os
import subprocess
import sys

SCRIPT = """import logging
from mlseg.runtime.jit import kernel
logging.basicConfig(level=logging.INFO)

@kernel
def double(x):
    return 2 * x

assert double(2) == 4
"""


def test_kernels_are_announced_once_and_cached_away_from_a_read_only_install(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "__pycache__").write_text("a file, so that not even root can write in here")

    def messages(home):
        environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr

    assert "later runs reuse them" in messages(tmp_path / "home")
    assert "compiling" not in messages(tmp_path / "home")
    assert "set NUMBA_CACHE_DIR" in messages(tmp_path / "__pycache__/home")
