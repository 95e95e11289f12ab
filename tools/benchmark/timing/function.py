"""Runs a command, and saves the CPU time of its Python function. Usage: function.py FILE CALLS STAGE ARGUMENTS...

The function is called CALLS times and the last is timed; after the first, its modules and kernels are loaded.
"""

import sys
import time
from pathlib import Path
from typing import Any

from mlseg.cli import main
from mlseg.runtime.stage import Stage

call = Stage.__call__


def timed(*arguments: Any, **keywords: Any) -> Any:
    Stage.__call__ = call  # a stage may call others
    for _ in range(int(sys.argv[2])):
        start = time.process_time()
        result = call(*arguments, **keywords)
        Path(sys.argv[1]).write_text(str(time.process_time() - start))
    return result


Stage.__call__ = timed
main(sys.argv[3:])
