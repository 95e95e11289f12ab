"""A click command from a stage's signature, settings and docstring."""

import inspect
import sys
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import msgspec

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.stage import Stage, takes_path


def _click_type(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    return next((plain for plain in (int, float) if kind in (plain, plain | None)), str)


def _option(name: str, kind: Any, description: str, default: Any) -> click.Option:
    flag = "--" + name.replace("_", "-")
    if default not in (None, "", ()):
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()
        description += f"  [default: {shown}]"
    if kind in (bool, bool | None):
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=description)
    if get_origin(kind) is tuple:
        return click.Option([flag], metavar="A,B,...", multiple=True, help=description, callback=_split_list)
    return click.Option([flag], type=click.Path() if kind == Path | None else _click_type(kind), help=description)


def _split_list(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return [item for value in values for item in value.split(",") if item] if values else None


def _parameter(parameter: inspect.Parameter, stage: Stage[Any]) -> click.Parameter:
    if parameter.kind is parameter.KEYWORD_ONLY:
        kind, description = get_args(parameter.annotation)
        return _option(parameter.name, kind, description, parameter.default)
    many = parameter.kind is parameter.VAR_POSITIONAL
    is_needed = parameter.default is parameter.empty or (parameter.name in stage.writes and not stage.prints)
    return click.Argument(
        [parameter.name],
        type=click.Path() if takes_path(parameter) else _click_type(parameter.annotation),
        nargs=-1 if many else 1,
        required=parameter.name in stage.source if many else is_needed,
        **({} if is_needed else {"default": parameter.default}),
    )


def _print(text: str) -> None:
    try:
        click.echo(text)
    except UnicodeEncodeError:  # a path need not be UTF-8
        click.echo(text.encode(errors="surrogateescape"))


def build_command(name: str, stage: Stage[Any]) -> click.Command:
    parameters = [_parameter(parameter, stage) for parameter in stage.parameters.values()]
    for field in msgspec.structs.fields(stage.settings):
        kind, meta = get_args(field.type)
        parameters.append(_option(field.name, kind, meta.description, field.default))
    parameters.append(_option("config", Path | None, "YAML file of settings; flags override it.", None))
    threads, cluster = (
        "Threads to use.  [default: the cores available]",
        "Address of a Dask scheduler to send the work to.",
    )
    parameters.append(click.Option(["--jobs"], type=int, envvar="MLSEG_JOBS", help=threads))
    if stage.parallel:
        parameters.append(click.Option(["--scheduler"], envvar="MLSEG_SCHEDULER", help=cluster))
    parameters.append(
        click.Option(["--force"], is_flag=True, help="Run even if the output is up to date.", hidden=not stage.writes)
    )

    def run(**values: Any) -> None:
        arguments: list[Any] = []
        for parameter in parameters:
            if isinstance(parameter, click.Argument):
                value = values.pop(str(parameter.name))
                arguments += value if parameter.nargs < 0 else [value]
        try:
            result = stage(*arguments, **{key: value for key, value in values.items() if value is not None})
        except MlsegError as error:
            raise click.ClickException(str(error)) from None
        if result is not None and stage.prints:
            _print(str(result))
        sys.stdout.flush()

    # \b keeps click from re-wrapping the example.
    text = inspect.cleandoc(stage.function.__doc__ or "").replace("\nExample", "\n\b\nExample")
    return click.Command(name, params=parameters, callback=run, help=text)
