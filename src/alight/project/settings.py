"""Every setting, and how a value typed in a flag, a variable or a file is read."""

import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from alight.errors import UsageError, did_you_mean
from alight.units import parse_memory, parse_time


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the user asked for. None means "choose for me". docs/settings.md describes each."""

    site: str | None = None
    host: str | None = None
    host_folder: str | None = None
    send: tuple[str, ...] = ()
    send_env: tuple[str, ...] = ()

    nodes: int | None = None
    gpus: int | None = None
    gpus_per_node: int | None = None
    gpu_type: str | None = None
    cpus_per_task: int | None = None
    mem: int | None = None
    time: int | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    test: bool = False

    job_name: str | None = None
    dependency: str | None = None
    sbatch: tuple[str, ...] = ()
    launcher: str = "auto"
    ranks_per_node: int | None = None
    variables: dict[str, str] = {}
    freeze: bool = True

    env: str | None = None
    python: str | None = None
    modules: tuple[str, ...] = ()
    image: str | None = None
    requirements: str | None = None
    overrides: tuple[str, ...] = ()

    assets: tuple[str, ...] = ()
    prepare: str | None = None
    online: bool | None = None

    total_time: int | None = None
    resume_args: tuple[str, ...] = ()
    checkpoints: tuple[str, ...] = ()
    notice: int | None = None
    notice_signal: str | None = None
    stall_timeout: int | None = None
    idle_timeout: int | None = None

    sweep: tuple[str, ...] = ()
    max_running: int | None = None

    max_cost: float | None = None
    yes: bool = False


def _text(value: object) -> str:
    if isinstance(value, bool | list | tuple | dict):
        raise UsageError(f"{value!r} is not a single value.", "Write it as text, in quotes.")
    if "\0" in str(value):
        raise UsageError("It holds a NUL character.", "Remove that.")
    return str(value)


def _word(value: object) -> str:
    return _text(value).strip()


def _whole(least: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", _word(value)) or int(_word(value)) < least:
            raise UsageError(f"{value!r} is not a whole number of {least} or more.")
        return int(_word(value))

    return read


def _duration(value: object) -> int:
    if hasattr(value, "total_seconds"):  # a timedelta
        value = f"{value.total_seconds():f}s"
    if not (seconds := parse_time(_word(value))):
        raise UsageError("The time must be more than zero.", "Write it as 90m, 6h or 2d.")
    return seconds


def _amount(value: object) -> float:
    try:
        amount = float(_word(value))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise UsageError(f"{value!r} is not a number of 0 or more.", "Write it as 5000 or 12.5.")
    return amount


def _switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise UsageError(f"{value!r} is neither true nor false.")
    return word in ("1", "true", "yes", "on")


def _list(value: object) -> tuple[str, ...]:
    """A list, or one text that is split as a shell would."""
    if isinstance(value, list | tuple):
        return tuple(map(_text, value))
    try:
        return tuple(shlex.split(_text(value)))
    except ValueError:
        raise UsageError(f"{value!r} has a quote that is not closed.") from None


def _axes(value: object) -> tuple[str, ...]:
    """A list of `KEY=V1,V2` and file names, or a table of each key's values."""
    if not isinstance(value, dict):
        return _list([value] if isinstance(value, str | os.PathLike) else value)

    def listed(values: object) -> str:
        many = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        return ",".join('"' + str(each).replace('"', '""') + '"' for each in many)

    if nested := next((key for key, values in value.items() if isinstance(values, dict)), None):
        raise UsageError(f"{nested!r} is a table.", 'Put a key with dots in quotes: "optim.lr".')
    return tuple(f"{key}={listed(values)}" for key, values in value.items())


def _variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise UsageError("It must be a table.", 'Write [variables], then NAME = "value" below.')
    for name in value:
        if not (name.isascii() and name.isidentifier()):
            raise UsageError(f"{name!r} cannot be a variable's name.", "Use letters, digits and _.")
    return {name: str(v).lower() if isinstance(v, bool) else _text(v) for name, v in value.items()}


def _python(value: object) -> str:
    if isinstance(value, float):  # TOML reads 3.10 as 3.1
        raise UsageError("A version must be text.", 'Put it in quotes: python = "3.12".')
    return _word(value)


def _signal(value: object) -> str:
    name = _word(value).upper().removeprefix("SIG")
    if name not in ("USR1", "USR2", "TERM", "INT", "HUP"):
        raise UsageError(f"{value!r} cannot give notice.", "Use USR1, USR2, TERM, INT or HUP.")
    return name


_READERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(Settings.__struct_fields__, _word),
    **dict.fromkeys(("nodes", "cpus_per_task", "ranks_per_node", "max_running"), _whole(1)),
    **dict.fromkeys(("gpus", "gpus_per_node"), _whole(0)),
    **dict.fromkeys(("time", "total_time", "notice", "stall_timeout", "idle_timeout"), _duration),
    **dict.fromkeys(("test", "freeze", "online", "yes"), _switch),
    **dict.fromkeys(("sbatch", "modules", "overrides", "assets", "resume_args"), _list),
    **dict.fromkeys(("send", "send_env", "checkpoints"), _list),
    "sweep": _axes,
    **dict.fromkeys(("site", "launcher"), lambda value: _word(value).lower()),
    **dict.fromkeys(("job_name", "env", "image", "requirements"), _text),
    "mem": lambda value: parse_memory(_word(value)),
    "max_cost": _amount,
    "variables": _variables,
    "python": _python,
    "notice_signal": _signal,
}


def read_layer(typed: Mapping[str, object], where: Callable[[str], str]) -> dict[str, Any]:
    """Check and convert settings from one source. `where(key)` names a key for messages."""
    layer: dict[str, Any] = {}
    for spelling, value in typed.items():
        key = spelling.strip().lower().replace("-", "_")
        if key not in _READERS:
            hint = did_you_mean(key, _READERS) or f"The settings are: {', '.join(_READERS)}."
            raise UsageError(f"{where(spelling)} is not a setting.", hint)
        if key in layer and key != "gpu_type":
            raise UsageError(f"{where(spelling)} is set twice.", "Remove one of the spellings.")
        if value is None or value in ("", ()):
            continue
        if key in ("gpus", "gpus_per_node") and isinstance(value, str) and ":" in value:
            layer["gpu_type"], _, value = value.strip().rpartition(":")
        try:
            layer[key] = _READERS[key](value)
        except UsageError as error:
            raise UsageError(f"{where(spelling)}: {error.message}", error.fix) from None
    return layer


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combine layers, the strongest first. `sbatch` and `variables` add up."""
    merged: dict[str, Any] = {}
    for layer in reversed(layers):
        if layer.keys() & {"gpus", "gpus_per_node"}:  # two ways to say one thing
            merged = {key: v for key, v in merged.items() if key not in ("gpus", "gpus_per_node")}
        merged |= {
            **layer,
            "sbatch": (*merged.get("sbatch", ()), *layer.get("sbatch", ())),
            "variables": {**merged.get("variables", {}), **layer.get("variables", {})},
        }
    return merged
