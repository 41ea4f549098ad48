"""Turn function calls into the plan of a run."""

import io
import json
import math
import os
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
from msgspec import Struct
from msgspec.structs import replace

from alight import api
from alight.errors import AlightError, Refusal, UsageError
from alight.node.calls import ARCHIVE
from alight.planning.plan import Plan
from alight.units import HOUR

_COMMAND = ("-m", "alight_node.calls", "{task}")
# Starting a job takes Slurm far longer than many calls need, so short calls share one.
_ENOUGH_JOBS = 16
_LONGEST_SHARED_JOB = 4 * HOUR


class Call(Struct, frozen=True):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def plan_calls(calls: Sequence[Call], settings: Mapping[str, Any], chunk_size: int | None) -> Plan:
    if "sweep" in settings:
        raise UsageError("An Executor takes no sweep.", "Give the values to its map().")
    settings = {"job_name": getattr(calls[0].function, "__name__", "call"), **settings}
    one = api.plan(_COMMAND, **settings)
    settings |= _same_python(one)
    limit = one.allocation.time or 0
    size = chunk_size or _chunk_size(len(calls), one)
    while True:
        shape: dict[str, Any] = (
            {"sweep": f"chunk=0..{math.ceil(len(calls) / size) - 1}"} if len(calls) > 1 else {}
        )
        if size > 1 and limit:
            shape |= {"time": f"{limit * size}s", "partition": one.allocation.partition or ""}
        try:
            plan = api.plan(_COMMAND, **settings | shape)
        except Refusal:
            if size == 1 or chunk_size:
                raise
            size //= 2  # the partition's time limit is too short for so many
        else:
            return replace(plan, attachments={ARCHIVE: _archive(calls, size, limit)})


def _same_python(plan: Plan) -> dict[str, str]:
    """Pickled functions only run on the Python version that pickled them."""
    chosen = plan.settings
    if chosen.env or chosen.python or plan.env_spec.image or chosen.modules:
        return {}
    if plan.env_spec.source:
        return {"python": _version()}
    return {"env": sys.prefix if sys.prefix != sys.base_prefix else sys.executable}


def _version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _chunk_size(calls: int, one: Plan) -> int:
    allocation = one.allocation
    is_small = not allocation.gpus_per_node and allocation.nodes * allocation.tasks_per_node == 1
    limit = allocation.time or 1
    if not is_small or limit >= HOUR or one.settings.total_time:
        return 1
    return min(math.ceil(calls / _ENOUGH_JOBS), _LONGEST_SHARED_JOB // limit)


def _archive(calls: Sequence[Call], chunk_size: int, limit: int) -> bytes:
    installed = (sys.prefix, sys.base_prefix)
    paths = (os.path.abspath(entry) for entry in sys.path)
    manifest = {
        "python": _version(),
        "path": [p for p in paths if not p.startswith(installed) and "-packages" not in p],
        "calls": len(calls),
        "chunk_size": chunk_size,
        "limit": limit,
    }
    is_shared = all(call.function is calls[0].function for call in calls)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for source in Path(cloudpickle.__file__).parent.glob("*.py"):
            archive.write(source, f"cloudpickle/{source.name}")
        if is_shared:
            archive.writestr("function", _pickled(calls[0].function))
        for number, call in enumerate(calls):
            whole = (None if is_shared else call.function, call.args, call.kwargs)
            archive.writestr(f"call-{number}", _pickled(whole))
    return buffer.getvalue()


def _pickled(value: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        fix = "Pass a file's name rather than an open file, and make locks inside the function."
        raise AlightError(f"The call cannot be sent to a job: {error}.", fix) from error
