"""The decorator that turns a function into a stage, for both the Python API and the command line."""

import functools
import inspect
import os
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, cast, get_args, get_origin

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.fingerprints import digest
from mlseg.runtime.once import stage_scope
from mlseg.runtime.pool import start_workers
from mlseg.runtime.record import Recorder
from mlseg.runtime.run import Run, current_run
from mlseg.runtime.settings import Settings, load_settings

Names = str | tuple[str, ...]


def takes_path(parameter: inspect.Parameter) -> bool:
    kind = parameter.annotation
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    return kind in (Path, Path | None)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


class Stage[R]:
    """A stage: paths in, paths out.

    The wrapped function's positional parameters are the command's arguments. Its keyword-only parameters, written
    `Annotated[Path | None, "help"]`, are options. It may also ask for `settings` and `workers`, which callers give
    as `config=`, any field of the settings by name, `jobs=` and `scheduler=`. The docstring is the help text and
    ends with an example. The command prints a result that is not None. `force=True` runs a stage though its output is
    up to date.
    """

    def __init__(
        self, function: Callable[..., R], source: Names, writes: Names, always_runs: bool, prints: bool
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.always_runs, self.prints = function, always_runs, prints
        self.source, self.writes = ((names,) if isinstance(names, str) else names for names in (source, writes))
        self.parameters = dict(inspect.signature(function).parameters)
        settings = self.parameters.pop("settings", None)
        self.settings: type[Settings] = settings.annotation if settings else Settings
        self.parallel = self.parameters.pop("workers", None) is not None

    def _describe(self, call: inspect.BoundArguments) -> Run:
        """Turns the call's paths into `Path`s."""
        paths: dict[str, tuple[Path, ...]] = {}
        for name, value in call.arguments.items():
            if takes_path(self.parameters[name]) and value is not None:
                given = value if isinstance(value, tuple) else [value]
                if not all(isinstance(each, str | os.PathLike) for each in given):
                    raise MlsegError(f"{name}: expected a path; for samples in memory, use `mlseg.arrays`")
                paths[name] = tuple(map(Path, given))
                call.arguments[name] = paths[name] if isinstance(value, tuple) else paths[name][0]
        first, *others = [paths[name] for name in self.source if name in paths] or [()]
        return Run(
            self.function.__name__,
            sources=first,
            other_sources=tuple(chain(*others)),
            inputs={name: given for name, given in paths.items() if name in self.source or name not in self.writes},
            outputs={name: paths[name] for name in self.writes if name in paths},
            keep=_is_set("MLSEG_KEEP"),
        )

    def _perform(
        self, call: inspect.BoundArguments, run: Run, settings: Settings, jobs: int | None, scheduler: str | None
    ) -> R:
        token = current_run.set(run)
        try:
            with stage_scope(), start_workers(jobs, scheduler) as workers:
                extra: dict[str, Any] = {"workers": workers} if self.parallel else {}
                if self.settings is not Settings:
                    extra["settings"] = settings
                return self.function(*call.args, **call.kwargs, **extra)
        finally:
            current_run.reset(token)

    def _home(self, run: Run) -> Path | None:
        """Where the record of a run is kept: with its first output, or else in the folder that it adds to."""
        if self.always_runs or not self.writes:
            return None
        return next(chain(*run.outputs.values(), filter(Path.is_dir, run.sources)), None)

    def __call__(
        self,
        *arguments: Any,
        config: str | Path | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        **keywords: Any,
    ) -> R:
        options = {name: keywords.pop(name) for name in self.parameters if name in keywords}
        call = inspect.Signature(list(self.parameters.values())).bind(*arguments, **options)
        call.apply_defaults()
        run = self._describe(call)
        try:
            settings = load_settings(self.settings, config, **keywords)
            if jobs is not None and jobs < 1:
                raise MlsegError(f"jobs must be 1 or more, not {jobs}")
            perform = functools.partial(self._perform, call, run, settings, jobs, scheduler)
            if (home := self._home(run)) is None:
                return perform()
            others = [value for name, value in call.arguments.items() if not takes_path(self.parameters[name])]
            recorder = Recorder(run, home, digest([run.stage, settings, others]))
            return cast(R, recorder.call(perform, force or _is_set("MLSEG_FORCE")))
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


def stage[R](
    source: Names = (), writes: Names = (), always_runs: bool = False, prints: bool = True
) -> Callable[[Callable[..., R]], Stage[R]]:
    """Make a function a stage.

    `writes` names the parameters that are outputs; every other path is an input. `source` names the principal input,
    or several candidates, of which the first that is given counts. A stage whose output is up to date is not called,
    so one that reads files that its paths do not lead to must say that it `always_runs`.

    Without `prints`, the result is for Python alone, so the command needs every argument that the stage writes to.
    """
    return lambda function: Stage(function, source, writes, always_runs, prints)
