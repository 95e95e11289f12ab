"""The sections of the speed benchmark. Each yields lines of Markdown."""

import math
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from _shared import MLSEG, Cost, header, row
from timing.measure import Runner, StepFailed, total

from mlseg.stages import SUMMARIES

_GROWN_HOURS = 100


def against(name: str, kaldi: Cost, ours: Cost) -> str:
    return row(name, kaldi.cpu, ours.cpu, kaldi.cpu / ours.cpu, round(kaldi.megabytes), round(ours.megabytes))


AGAINST = header("Step", "Kaldi, CPU s", "mlseg, CPU s", "Kaldi / mlseg", "Kaldi, MB", "mlseg, MB")


class Benchmark:
    """For one corpus. `runners` has one for mlseg, and one for Kaldi unless it is left out."""

    def __init__(self, plan: dict[str, Any], runners: dict[str, Runner], cores: list[int], together: bool) -> None:
        self.plan, self.runners, self.cores, self.together = plan, runners, cores, together
        self.audio = Path(next(iter(runners.values())).variables["audio"])
        self._start = next(iter(runners.values())).chain
        self._done: dict[str, dict[str, Cost]] = {}

    def _side(self, side: str) -> dict[str, Cost]:
        """Runs that side's pipeline, the first time."""
        if side not in self._done:
            runner = self.runners[side]
            runner.chain = self._start
            if side == "kaldi":
                runner.measure("scripts", "link_scripts")
            else:
                self._warm_up()
            costs = runner.steps(self.plan["pipeline"][side])
            runner.branch().steps(self.plan["score"].get(side, {}))
            self._done[side] = costs
        return self._done[side]

    def _warm_up(self) -> None:
        """The pipeline on a little speech, so that no timed step has kernels to compile."""
        runner = self.runners["mlseg"].branch("../warm-up", audio=self.audio / "warm-up", lm="small.arpa")
        try:
            runner.steps({"lm": 'mlseg lm "$audio/train/text" small.arpa'} | self.plan["pipeline"]["mlseg"])
            runner.step("align", self.plan["align"]["mlseg"]["align-adapted"])
        except StepFailed as error:
            print(f"The warm-up stopped early, so some times may include compilation: {error}", file=sys.stderr)

    @property
    def costs(self) -> dict[str, dict[str, Cost]]:
        if not self.together:
            return {side: self._side(side) for side in self.runners}
        with ThreadPoolExecutor(2) as pool:
            return dict(zip(self.runners, pool.map(self._side, self.runners), strict=True))

    @property
    def ours(self) -> Runner:
        """Once its pipeline has run."""
        self._side("mlseg")
        runner = self.runners["mlseg"].branch(made=self.runners["mlseg"].folder)
        runner.step("unadapted", self.plan["unadapted"])
        return runner

    def _best_score(self, side: str) -> str:
        lines = []
        for path in (self.runners[side].folder / "decode").glob("hyp*.txt"):
            command = [*MLSEG, "score", self.audio / "test/text", path]
            lines.append(subprocess.check_output(command, text=True).split("\n")[0] + f" in {path.name}")
        return min(lines, key=lambda line: float(line.split()[1]))

    def pipeline(self) -> Iterator[str]:
        hours = [float((self.audio / part / "seconds").read_text()) / 3600 for part in ("train", "test")]
        yield "{:.2f} hours to train and {:.2f} to test.".format(*hours)
        for side, costs in self.costs.items():
            yield f"\n{side}: {self._best_score(side)}"
            yield header("Step", "CPU s", "Wall s", "MB")
            yield from (row(name, *cost) for name, cost in (costs | {"all": total(costs.values())}).items())
        if len(self.costs) == 2:
            kaldi, ours = self.costs["kaldi"], self.costs["mlseg"]
            yield AGAINST
            yield against("audio to words", total(kaldi.values()), total(ours.values()))
            yield from (against(name, kaldi[name], ours[name]) for name in ("mfcc", "graph", "decode"))

    def align(self) -> Iterator[str]:
        costs = {
            side: own | (self.ours if side == "mlseg" else self.runners[side].branch()).steps(self.plan["align"][side])
            for side, own in self.costs.items()
        }
        yield AGAINST if len(costs) == 2 else header("Step", "CPU s", "Wall s", "MB")
        for name in self.plan["align"]["mlseg"]:
            found = [costs[side][name] for side in sorted(costs)]
            yield against(name, *found) if len(found) == 2 else row(name, *found[0])

    def scaling(self) -> Iterator[str]:
        """One core is timed afresh, since Kaldi may have kept the other busy during the pipeline."""
        two = self.ours.branch(cores=self.cores[:2])
        yield header("Step", "One core, wall s", f"{len(two.cores)} cores, wall s", "Gain", "CPU s", "MB")
        for name in self.plan["scaling"]:
            command = self.plan["pipeline"]["mlseg"][name]
            one, more = self.ours.step(f"{name}-on-one", command), two.branch().step(f"{name}-on-two", command)
            yield row(name, one.wall, more.wall, one.wall / more.wall, more.cpu, more.megabytes)

    def growth(self) -> Iterator[str]:
        folder = self.ours.folder
        most = math.ceil(3600 * _GROWN_HOURS / float((self.audio / "train/seconds").read_text()))
        yield header("Copies of the training set", "Step", "CPU s", "Wall s", "MB")
        for copies in (1, most):
            data = folder / f"train-x{copies}"
            data.mkdir(exist_ok=True)
            shutil.copy(folder / "train/mfcc.yaml", data)
            for name in ("feats.scp", "formants.scp", "text", "utt2spk"):
                lines = (folder / "train" / name).read_text().splitlines()
                with (data / name).open("w") as file:
                    for copy in range(copies):
                        suffix = f"-c{copy}" * (name == "utt2spk")
                        file.writelines(f"c{copy}-{line}{suffix}\n" for line in lines)
            steps = {f"{data.name}-{name}": command for name, command in self.plan["growth"].items()}
            costs = self.ours.branch(data=data.name).steps(steps).values()
            yield from (row(copies, name, *cost) for name, cost in zip(self.plan["growth"], costs, strict=True))

    def vocabulary(self) -> Iterator[str]:
        yield header("Step", "CPU s", "Wall s", "MB")
        steps = {f"large-{name}": command for name, command in self.plan["large-graph"].items()}
        yield from (row(name, *cost) for name, cost in self.ours.steps(steps).items())

    def _tour(self, part: str) -> Runner:
        wav = (self.audio / part / "wav.scp").read_text().split("\n")[0].split(" ", 1)[1]
        return self.ours.branch(f"commands-{part}", data=self.audio / part, wav=wav)

    def _commands(self, part: str) -> Iterator[str]:
        runner = self._tour(part)
        yield header("Command", "Process, CPU s", "Wall s", "MB", "Python function, CPU s")
        for name in self.plan["commands"]:
            command, file = self.plan["commands"][name], f"log/{name}.function"
            calls = 2 if part == "one" and "<" not in command else 1  # standard input can be read only once
            timed = f'python "$tools/function.py" {file} {calls} {command} --jobs 1'
            try:
                cost = runner.step(f"{name}-function", timed)
                cost = runner.step(name, f"mlseg {command}", 2) if part == "one" else cost
                yield row(name, *cost, float((runner.folder / file).read_text()))
            except StepFailed as error:
                yield row(name, f"failed: {str(error).splitlines()[-1]}", "", "", "")
        yield from (
            row(name, "not in steps.yaml", "", "", "") for name in SUMMARIES if name not in self.plan["commands"]
        )

    def startup(self) -> Iterator[str]:
        yield f"`mlseg --help`: {self.ours.branch().step('help', 'command mlseg --help', 5).wall:.3f} s. One utterance:"
        yield from self._commands("one")

    def commands(self) -> Iterator[str]:
        yield "The test set:"
        yield from self._commands("test")

    def compile(self) -> Iterator[str]:
        runner, cache = self._tour("one"), self.ours.folder / "kernels"
        every = "".join(f"mlseg {command} || true\n" for command in self.plan["commands"].values())
        runner = runner.branch("../commands-compile", NUMBA_CACHE_DIR=cache)
        cold, warm = runner.step("cold", f'rm -rf "$NUMBA_CACHE_DIR"\n{every}').cpu, runner.step("warm", every).cpu
        yield f"Every command once: {cold:.1f} CPU s uncached, then {warm:.1f}; so {cold - warm:.1f} to compile."
