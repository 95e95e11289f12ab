#!/usr/bin/env python3
"""Writes docs/stages.md from the stages' own help and the comments in conf/. A test checks that it is current."""

import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from mlseg import stages
from mlseg.cli.command import build_command
from mlseg.model.weights import Weights
from mlseg.runtime.settings import bundled

PAGE = Path(__file__).resolve().parent.parent / "docs" / "stages.md"

_HEAD = """\
# Stages and configs

<!-- Written by tools/document_stages.py. Edit the stage's help, then run that. -->

`mlseg STAGE --help` prints a stage's section of this page. Results go to stdout; progress and errors go to stderr.
The exit status is 1 for bad input and 2 for a bad command line.

| Option of every stage | Meaning |
| --- | --- |
| `--config FILE` | A YAML file of settings. Flags override it. |
| `--jobs N` | Threads to use; by default `$MLSEG_JOBS`, or else the cores available. |
| `--scheduler ADDRESS` | Send the work to Dask, in stages that show it in their usage; by default `$MLSEG_SCHEDULER`. |
| `--force` | Run even if the output is [up to date](formats.md#up-to-date-output). |

A **setting** can be given as a flag or in the config file: `--max-duration 8` is `max_duration: 8`. A switch such as
`--adapt` has the opposite `--no-adapt`, and is `adapt: true` in a file. An unknown key is an error. The settings in
force are saved as `STAGE.yaml` in the output folder, and that file can be given as `--config` again. An **option** can
be given only as a flag.

Each stage is also a [Python function](python.md). [File formats](formats.md) describes what they write.
"""
_SHARED = ("config", "jobs", "scheduler", "force")
_DEFAULT = re.compile(r"\s*\[default: (.*)\]$")


def _text(prose: str) -> str:
    """Plain text as Markdown. Code spans stay as they are."""
    pieces = prose.split("`")
    pieces[::2] = [re.sub(r"([<*$])", r"\\\1", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _limits(meta: Any) -> str:
    if meta.ge is not None and meta.le is not None:
        return f"{meta.ge:g} to {meta.le:g}"
    bounds = {"over": meta.gt, "at least": meta.ge, "under": meta.lt, "at most": meta.le}
    return ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)


def _row(option: click.Option, limits: str) -> tuple[str, ...]:
    default = _DEFAULT.search(option.help or "")
    values = ", ".join(f"`{choice}`" for choice in getattr(option.type, "choices", ()))
    kind = "switch" if option.is_flag else "list" if option.metavar else option.type.name.replace("float", "number")
    values = values or ", ".join(filter(None, (kind, limits)))
    return f"`{option.opts[0]}`", values, default[1] if default else "", _text(_DEFAULT.sub("", option.help or ""))


def _section(name: str) -> Iterator[str]:
    stage = getattr(stages, name)
    command = build_command(name, stage)
    usage = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
    prose, example = re.split(r"\nExamples?:\n", inspect.cleandoc(stage.function.__doc__))
    yield f"## {name}\n"
    yield f"`mlseg {name} {usage}{' [--scheduler ADDRESS]' * stage.parallel}`\n"
    yield _text(prose)
    yield f"```bash\n{textwrap.dedent(example)}\n```\n"
    limits = {field.name: _limits(get_args(field.type)[1]) for field in msgspec.structs.fields(stage.settings)}
    options = [one for one in command.params if isinstance(one, click.Option) and one.name not in _SHARED]
    for title, is_setting in (("Option", False), ("Setting", True)):
        if rows := [_row(one, limits.get(one.name, "")) for one in options if (one.name in limits) == is_setting]:
            yield _table((title, "Values", "Default", "Meaning"), rows)


def _configs() -> Iterator[str]:
    conf, rows = bundled("conf"), []
    for path in [*sorted(conf.glob("*.yaml")), *sorted(conf.glob("models/*.yaml"))]:
        comment = itertools.takewhile(lambda line: line.startswith("#"), path.read_text("utf-8").splitlines())
        rows.append((f"`{path.relative_to(conf).as_posix()}`", _text(" ".join(line[1:].strip() for line in comment))))
    yield "## Config files\n"
    yield "These are in `conf/`, which `mlseg recipe` copies out. Those in `models/` are settings of [init](#init).\n"
    yield _table(("File", "What it is"), rows)
    yield "## A model's weights\n"
    yield "A model carries these, and `mlseg info` shows them. [tune](#tune) chooses them on held-out speakers.\n"
    fields = msgspec.structs.fields(Weights)
    weights = [(f"`{field.name}`", str(field.default), get_args(field.type)[1].description) for field in fields]
    yield _table(("Weight", "Before tuning", "Meaning"), weights)


def page() -> str:
    index = _table(("Stage", "Job"), [(f"[{name}](#{name})", summary) for name, summary in stages.SUMMARIES.items()])
    return "\n".join([_HEAD, index, *(part for name in stages.SUMMARIES for part in _section(name)), *_configs()])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
