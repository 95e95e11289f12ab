"""The `mlseg` command. A stage is imported only when it is called."""

import atexit
import gc
import logging
import os
import shlex
import sys
from typing import Any

import click

from mlseg import stages


def _tune_process() -> None:
    # Stages share out the cores themselves, and idle BLAS threads cost CPU time from the moment numpy loads.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(library, "1")
    # Searching numba's many objects for garbage, while it loads and again at exit, is a quarter of a short stage.
    gc.set_threshold(10_000, 50)
    atexit.register(gc.freeze)


def _drop_unprinted() -> None:
    """What could not be printed is still buffered, and Python would fail on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Stages(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().main(*arguments, **keywords)
        except OSError as error:  # stages report their own, so this is from printing
            click.echo(f"Error: standard output: {error.strerror}", err=True)
            sys.exit(1)
        finally:
            _drop_unprinted()

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if os.environ.get("MLSEG_ECHO"):
            click.echo(shlex.join(["mlseg", *args]), err=True)
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(stages.SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in stages.SUMMARIES:
            return None
        _tune_process()
        from mlseg.cli.command import build_command

        return build_command(cmd_name, getattr(stages, cmd_name))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Stages"):
            formatter.write_dl(list(stages.SUMMARIES.items()))


@click.group(cls=_Stages, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="mlseg")
def main() -> None:
    """Speech recognition and formant tracking with multiple-level segmental HMMs.

    `mlseg STAGE --help` describes a stage, with an example.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mlseg").setLevel(logging.INFO)
