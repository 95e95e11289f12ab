"""Runs shell commands on chosen cores, and remembers what they cost.

Nothing large may be imported here or beside it: a child's peak memory starts from its parent's.
"""

import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

from _shared import Cost, run

HERE = Path(__file__).resolve().parent


def total(costs: Iterable[Cost]) -> Cost:
    cpu, wall, megabytes = zip(*costs, strict=True)
    return Cost(sum(cpu), sum(wall), max(megabytes))


class StepFailed(Exception):
    pass


_failures: dict[Path, StepFailed] = {}  # so that each section that needs a failed step does not try it again


class Runner:
    """Runs steps in one folder. A step is not run again unless it, or the chain of steps before it, has changed."""

    def __init__(self, folder: Path, variables: dict[str, object], cores: Sequence[int], after: str = "") -> None:
        self.folder, self.cores, self.chain = folder, cores, after
        self.variables = {"jobs": str(len(cores))} | {name: str(value) for name, value in variables.items()}
        (folder / "log").mkdir(parents=True, exist_ok=True)

    def branch(self, folder: str = ".", cores: Sequence[int] = (), **variables: object) -> Runner:
        """For steps that follow these, but that no later step here depends on."""
        cores = cores or self.cores
        return Runner(self.folder / folder, self.variables | {"jobs": len(cores)} | variables, cores, self.chain)

    def measure(self, name: str, command: str) -> Cost:
        log = self.folder / "log" / f"{name}.log"
        if log in _failures:
            raise _failures[log]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | self.variables | {"PATH": path, "tools": str(HERE)}
        script = f'source "$tools/shell.sh"\n{command}'
        pinned = ["taskset", "-c", ",".join(map(str, self.cores)), "bash", "-c", script]
        try:
            with log.open("w") as file:
                return run(pinned, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        except subprocess.CalledProcessError:
            ending = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
            raise _failures.setdefault(log, StepFailed(f"{name} failed; {log} ends:\n{ending}")) from None

    def step(self, name: str, command: str, repeats: int = 1) -> Cost:
        """The least cost of `repeats` runs."""
        record = self.folder / "log" / f"{name}.json"
        key = hashlib.sha256((self.chain + Template(command).safe_substitute(self.variables)).encode()).hexdigest()
        known = json.loads(record.read_text()) if record.exists() else {}
        if known.get("key") != key:
            record.unlink(missing_ok=True)
            cost = min(self.measure(name, command) for _ in range(repeats))
            print(f"{self.folder}: {name}: {cost.cpu:.1f} s", file=sys.stderr)
            record.write_text(json.dumps(known := {"key": key, "cost": cost, "at": time.time()}))
        self.chain = f"{key} {known['at']}"
        return Cost(*known["cost"])

    def steps(self, commands: dict[str, str]) -> dict[str, Cost]:
        return {name: self.step(name, command) for name, command in commands.items()}
