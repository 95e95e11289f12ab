"""Typed settings: defaults, then a YAML file, then flags."""

import math
from pathlib import Path
from typing import Any, get_args

import msgspec
import yaml

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_text


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stage's options. Each field owns its default and its help: `Annotated[int, about("...", ge=1)] = 3`."""


def about(description: str, **limits: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **limits)


def bundled(name: str) -> Path:
    """The `conf` or `recipes` folder: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text, so that a field's type decides what `no` or `1e-3` means. Refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        return None if node.value in ("", "~", "null") and not node.style else super().construct_scalar(node)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(path).replace("\u00a0", " ").expandtabs(), _Loader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        raise MlsegError(f"{place}: not valid YAML: {getattr(error, 'problem', 'unreadable character')}") from None
    if not isinstance(values, dict):
        raise MlsegError(f"{path}: expected `key: value` lines")
    return values


def _convert[S: Settings](values: dict[str, Any], kind: type[S], source: object) -> S:
    switches = {
        field.name
        for field in msgspec.structs.fields(kind)
        if isinstance(field.default, bool) or bool | None in get_args(field.type)
    }
    spellings = {"yes": True, "on": True, "no": False, "off": False}
    values = {
        key: spellings.get(str(value).lower(), value) if key in switches else value for key, value in values.items()
    }
    try:
        settings = msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        reason = str(error).replace("Object contains unknown field", "unknown setting").replace("`$.", "`")
        raise MlsegError(f"{source}: {reason}") from None
    for key, value in msgspec.structs.asdict(settings).items():
        if any(isinstance(x, float) and not math.isfinite(x) for x in (value if isinstance(value, tuple) else [value])):
            raise MlsegError(f"{source}: `{key}` must be a finite number")
    return settings


def load_settings[S: Settings](kind: type[S], config: str | Path | None = None, **overrides: Any) -> S:
    """Settings from the file `config`, with `overrides` on top. An unknown key is an error that names it."""
    values = {} if config is None else _read_config(Path(config))
    if values:
        _convert(values, kind, config)
    return _convert(values | overrides, kind, "settings")


def dump_settings(settings: Settings) -> str:
    """YAML that `load_settings` reads back."""
    return yaml.safe_dump(msgspec.to_builtins(settings), sort_keys=False, allow_unicode=True)
