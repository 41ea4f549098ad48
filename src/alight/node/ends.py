"""The small files in which a job records itself, and what they say about how it ended.

Each is `job-KEY.KIND` in the run folder. docs/running.md lists the kinds.
"""

from __future__ import annotations

import json
import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These two concern the whole run: the local runner's heartbeat, and the mark that `cancel` leaves.
ALIVE, CANCELLED = "alive", "cancelled"

_TAIL_BYTES = 65536
_DUE_TO = {"TIME LIMIT": "timeout", "PREEMPTION": "preempted", "NODE FAILURE": "node-failure"}


def job_file(folder: str | os.PathLike[str], key: str, kind: str) -> str:
    return os.path.join(folder, f"job-{key}.{kind}")


def write_json(path: str, value: object) -> None:
    draft = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.{os.getpid()}")
    with open(draft, "w") as file:
        json.dump(value, file)
    os.replace(draft, path)


def read_json(path: str) -> Any:
    """None if the file is missing, or if the shell has not finished writing it."""
    try:
        with open(path, "rb") as file:
            return json.load(file)
    except (FileNotFoundError, ValueError):
        return None


def touch(path: str) -> None:
    with open(path, "a"):
        os.utime(path)


def log_tail(folder: str | os.PathLike[str], key: str) -> str:
    try:
        with open(job_file(folder, key, "log"), "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _TAIL_BYTES))
            return log.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


def verdict(tail: str) -> str | None:
    """The state that Slurm's own last words in the log give, if it stopped the job.

    A step is also "cancelled" when one of its ranks fails, so only a job's cancellation counts.
    """
    stop = r"^(?!\d+: ).*\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]*[A-Z]))?"
    stops = re.findall(stop, tail, re.MULTILINE) if "CANCELLED AT" in tail else []
    for _, cause in reversed(stops):
        if cause in _DUE_TO:
            return _DUE_TO[cause]
    if "\nalight: This job was stopped DUE TO PREEMPTION." in f"\n{tail}":
        return "preempted"
    if failed_nodes(tail):
        return "node-failure"
    return "cancelled" if any(what == "JOB" for what, _ in stops) else None


def failed_nodes(tail: str) -> list[str]:
    return re.findall(r"^srun: error: Node failure on (\S+)", tail, re.MULTILINE)


def ran_out_of_memory(tail: str) -> bool:
    sign = r"^(?!\d+: ).*(Detected \d+ oom.kill event|Out Of Memory$|Exceeded \w+ memory limit)"
    return re.search(sign, tail, re.MULTILINE) is not None
