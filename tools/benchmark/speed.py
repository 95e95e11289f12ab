"""Time mlseg beside Kaldi. See docs/speed.md; timing/steps.yaml has the commands.

Example: python tools/benchmark speed --kaldi ~/kaldi --kaldi-bin ~/envs/kaldi/bin --an4 corpora/an4 --only pipeline

Finished steps are kept in the work folder, so a second run measures only what is new, has changed or had failed.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import yaml
from timing.measure import HERE, Runner, StepFailed
from timing.sections import Benchmark

SECTIONS = ("pipeline", "align", "scaling", "growth", "vocabulary", "startup", "compile", "commands")


def absolute(path: str) -> Path:
    return Path(path).resolve()


def parse(corpora: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in corpora:
        parser.add_argument(f"--{name}", type=absolute, metavar="DIR", help=f"run on {name}, which is in this folder")
    parser.add_argument(
        "--kaldi", type=absolute, metavar="DIR", help="a checkout of Kaldi; without it, mlseg runs alone"
    )
    parser.add_argument("--kaldi-bin", type=absolute, metavar="DIR", help="Kaldi's programs, if not on the PATH")
    parser.add_argument("--work", type=absolute, default="work/benchmark", metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the sections to run")
    parser.add_argument("--kaldi-only", action="store_true", help="run Kaldi's side, for a later run to take up")
    parser.add_argument("--together", action="store_true", help="run the two pipelines at once, on a core each")
    parser.add_argument("--again", action="store_true", help="measure mlseg afresh, as after a change to its code")
    parser.add_argument("--stride", type=int, default=1, metavar="N", help="use every Nth speaker, for a trial")
    options = parser.parse_args()
    if not any(getattr(options, name) for name in corpora):
        parser.error(f"give --{' or --'.join(corpora)}")
    if (options.kaldi or options.kaldi_only) and not (options.kaldi and (options.kaldi / "egs/wsj/s5/steps").is_dir()):
        parser.error("--kaldi must name a checkout, with egs/wsj/s5/steps")
    if options.kaldi and not (found := shutil.which("gmm-latgen-faster", path=options.kaldi_bin)):
        parser.error("gmm-latgen-faster is not there; give --kaldi-bin")
    options.kaldi_bin = options.kaldi and Path(found).parent
    return options


def set_up(name: str, plan: dict, options: argparse.Namespace) -> Benchmark:
    corpus, own, cores = getattr(options, name), plan["corpora"][name], sorted(os.sched_getaffinity(0))
    folder = options.work / (name if options.stride == 1 else f"{name}-stride-{options.stride}")
    variables = own["variables"] | {key: corpus / own[key] for key in ("lexicon", "lm")}
    variables |= {"audio": folder / "audio", "conf": HERE.parents[2] / "conf", "corpus": corpus}
    variables |= {"kaldi": options.kaldi, "kaldi_bin": options.kaldi_bin}
    inputs = Runner(folder / "audio", variables | {"side": ""}, cores)
    inputs.step("inputs", f'python "$tools/inputs.py" {name} "$corpus" "$lexicon" "$audio" {options.stride}')
    inputs.measure("read", "cut -d ' ' -f 2- */wav.scp | xargs -d '\\n' cat > /dev/null")
    places = {"mlseg": cores[:1]} if not options.kaldi_only else {}
    places |= {"kaldi": cores[-1:]} if options.kaldi else {}
    runners = {side: Runner(folder / side, variables | {"side": side}, on, inputs.chain) for side, on in places.items()}
    if options.again:
        for record in [*folder.glob("mlseg/log/*.json"), *folder.glob("warm-up/log/*.json")]:
            record.unlink()
    return Benchmark(plan, runners, cores, options.together)


def main() -> int:
    plan, failed = yaml.safe_load((HERE / "steps.yaml").read_text()), False
    options = parse(list(plan["corpora"]))
    for name in (name for name in plan["corpora"] if getattr(options, name)):
        benchmark = set_up(name, plan, options)
        for section in (each for each in SECTIONS[: 2 if options.kaldi_only else None] if each in options.only):
            try:
                print(f"\n## {name}: {section}\n\n" + "\n".join(getattr(benchmark, section)()), flush=True)
            except StepFailed as error:
                failed = True
                print(f"\n## {name}: {section}\n\n{error}", flush=True)
    return failed


if __name__ == "__main__":
    try:
        sys.exit(main())
    except StepFailed as error:
        sys.exit(str(error))
