"""The decorator that turns a function into a stage, for both the Python API and the command line."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.pool import start_workers
from mlseg.runtime.settings import Settings, load_settings

R = TypeVar("R")
Names = str | tuple[str, ...]


def takes_path(parameter: inspect.Parameter) -> bool:
    kind = parameter.annotation
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    return kind in (Path, Path | None)


class Stage(Generic[R]):
    """A stage: paths in, paths out.

    The wrapped function's positional parameters are the command's arguments. Its keyword-only parameters, written
    `Annotated[Path | None, "help"]`, are options. It may also ask for `settings` and `workers`, which callers give
    as `config=`, any field of the settings by name, `jobs=` and `scheduler=`. The docstring is the help text and
    ends with an example. The command prints a result that is not None.
    """

    def __init__(self, function: Callable[..., R], source: Names = (), writes: Names = ()) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.source, self.writes = ((names,) if isinstance(names, str) else names for names in (source, writes))
        self.parameters = dict(inspect.signature(function).parameters)
        settings = self.parameters.pop("settings", None)
        self.settings: type[Settings] = settings.annotation if settings else Settings
        self.parallel = self.parameters.pop("workers", None) is not None

    def __call__(
        self,
        *arguments: Any,
        config: str | Path | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        **keywords: Any,
    ) -> R:
        options = {name: keywords.pop(name) for name in self.parameters if name in keywords}
        call = inspect.Signature(list(self.parameters.values())).bind(*arguments, **options)
        for name, value in call.arguments.items():
            if takes_path(self.parameters[name]) and value is not None:
                call.arguments[name] = tuple(map(Path, value)) if isinstance(value, tuple) else Path(value)
        try:
            settings = load_settings(self.settings, config, **keywords)
            with start_workers(jobs, scheduler) as workers:
                extra: dict[str, Any] = {"workers": workers} if self.parallel else {}
                if self.settings is not Settings:
                    extra["settings"] = settings
                return self.function(*call.args, **call.kwargs, **extra)
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            cause = error.strerror or str(error)
            raise MlsegError(f"{error.filename}: {cause}" if error.filename else cause) from error
        except SystemError as error:  # how numba passes on a Ctrl-C that comes while a kernel is returning
            origin: BaseException = error
            while origin.__cause__:
                origin = origin.__cause__
            if isinstance(origin, KeyboardInterrupt):
                raise origin from None
            raise
        except MemoryError as error:
            raise MlsegError("out of memory; try fewer --jobs, a narrower beam or a smaller model") from error


def stage(source: Names = (), writes: Names = ()) -> Callable[[Callable[..., R]], Stage[R]]:
    """Make a function a stage.

    `writes` names the parameters that are outputs; every other path is an input. `source` names the principal input,
    or several candidates, of which the first that is given counts.
    """
    return lambda function: Stage(function, source, writes)
