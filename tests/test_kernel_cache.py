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


def test_a_cached_kernel_makes_arrays_without_loading_the_compiler(tmp_path):
    script = SCRIPT.replace("2 * x", "numpy.full(1, 2 * x)").replace("import logging", "import logging, numpy, sys")
    (tmp_path / "script.py").write_text(script + "print('numba.typed.dictimpl' in sys.modules)")
    loaded = [subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True).strip() for _ in range(2)]
    assert loaded == ["True", "False"]


SOURCES = {
    "constants.py": "import typing\nSCALE = 2\nOFFSET = 0\nclass Pair(typing.NamedTuple):\n a: int\n b: int\n",
    "helpers.py": """import constants
from constants import SCALE
from mlseg.runtime.jit import helper

@helper
def scaled(x):
    return SCALE * x + constants.OFFSET
""",
    "script.py": """from constants import Pair
from helpers import scaled
from mlseg.runtime.jit import kernel

@kernel
def uses(pair):
    return scaled(pair.a)

@kernel
def apart(x):
    return x

print(uses(Pair(a=5, b=7)), apart(1), sum(uses.stats.cache_hits.values()), sum(apart.stats.cache_hits.values()))
""",
}


def test_an_edit_recompiles_the_kernels_that_it_bears_on_and_no_others(tmp_path):
    def after(name, old, new):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        output = subprocess.run([sys.executable, "-B", tmp_path / "script.py"], capture_output=True, check=True).stdout
        result, _, uses_cached, apart_cached = map(int, output.split())
        return result, uses_cached, apart_cached

    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)
    assert after("script.py", "", "") == (10, 0, 0)
    assert after("constants.py", "import typing", "import typing  # unused by kernels") == (10, 1, 1)
    assert after("helpers.py", "SCALE * x", "SCALE * x * x") == (50, 0, 1)
    assert after("constants.py", "SCALE = 2", "SCALE = 3") == (75, 0, 1)
    assert after("constants.py", "OFFSET = 0", "OFFSET = 1") == (76, 0, 1)
    assert after("constants.py", "a: int\n b: int", "b: int\n a: int") == (76, 0, 1)
