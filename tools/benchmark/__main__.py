"""The benchmark of speed and accuracy. Each part prints Markdown, and explains its arguments with --help.

Usage: python tools/benchmark PART [ARGUMENTS]...

A part is a script in this folder whose name does not start with an underscore. The first line of its docstring
describes it below. Without a PART, the arguments are those of `speed`.
"""

import ast
import os
import runpy
import sys
from pathlib import Path

PARTS = {path.stem.replace("_", "-"): path for path in sorted(Path(__file__).parent.glob("[!_]*.py"))}


def summary(script: Path) -> str:
    """Read without running the script, since a part may need a package that is not installed."""
    return (ast.get_docstring(ast.parse(script.read_text("utf-8"))) or "").partition("\n")[0]


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__, *(f"  {name:<18}{summary(script)}" for name, script in PARTS.items()), sep="\n")
        return
    name, *rest = ["speed", *arguments] if arguments[0].startswith("-") else arguments
    if not (script := PARTS.get(name.replace("_", "-"))):
        sys.exit(f"Error: there is no part called {name}; choose from {', '.join(PARTS)}")
    os.environ["MLSEG_FORCE"] = "1"  # a stage that skipped an up-to-date output would seem to take no time
    sys.argv[1:] = rest
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
