"""Decide, as an attempt starts, whether the chain goes on and for how long.

Usage: chain LIMIT TOTAL GRAIN "EARLIER KEYS" PLACE...

Prints the seconds that this attempt may run (0: not at all), the seconds left after that, and
the nodes to avoid. Limits are multiples of GRAIN. PLACEs are where checkpoints may be.
"""

from __future__ import annotations

import glob
import os
import time
from typing import Any

from . import progress, tell
from .ends import failed_nodes, job_file, log_tail, read_json, verdict, write_json

# An attempt that ran its full time without progress counts 3, an interrupted one 1.
_PATIENCE = 6


def main(args: list[str]) -> int:
    folder, key = os.environ["ALIGHT_RUN_FOLDER"], os.environ["ALIGHT_JOB"]
    limit, total, grain = map(int, args[:3])
    attempts = {k: read_json(job_file(folder, k, "attempt")) for k in args[3].split()}
    ran = [k for k, a in attempts.items() if a and not os.path.exists(job_file(folder, k, "skip"))]
    now: dict[str, Any] = {"spent": 0, "stuck": 0, "avoid": [], "written": "", "ran_out": False}
    if ran:
        now = _after(folder, ran, attempts[ran[-1]], args[4:])
    left = int(total - now["spent"]) // grain * grain
    stop = now.get("stop") or ("" if left > 0 else "The total time is spent.")
    host = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    write_json(job_file(folder, key, "attempt"), {**now, "began": time.time(), "host": host})
    if stop:
        tell(f"No further attempt. {stop}")
        write_json(job_file(folder, key, "skip"), stop)
    seconds = 0 if stop else min(limit, left)
    print(seconds, max(0, left - seconds), ",".join(now["avoid"]))
    return 0


def _after(folder: str, ran: list[str], last: dict[str, Any], places: list[str]) -> dict[str, Any]:
    """The chain's account, with the attempt that has just ended added."""
    key = ran[-1]
    tail, record = log_tail(folder, key), read_json(job_file(folder, key, "exit"))
    state = verdict(tail) or ("node-failure" if record is None else "paused")
    traces = glob.glob(os.path.join(glob.escape(folder), f"*-{key}[.-]*"))
    ended = max(map(os.path.getmtime, traces))

    written = progress.written_since(last["began"], places, skip=os.path.dirname(folder))
    logs = [progress.counters(job_file(folder, each, "log")) for each in ran[-2:]]
    advanced = progress.counted_on(*logs) if len(logs) == 2 else None
    ran_out = state in ("timeout", "paused")
    stuck = last["stuck"] + (3 if ran_out else 1)
    if advanced or (advanced is None and written not in ("", last["written"])):
        stuck = 0
    elif advanced is False and ran_out and last["ran_out"]:
        stuck = _PATIENCE  # both began at the same step, so the first saved nothing either

    lost = failed_nodes(tail) or ([last["host"]] if state == "node-failure" else [])
    stop = "The last attempt was cancelled." if state == "cancelled" else ""
    if stuck >= _PATIENCE:
        stop = (
            "The last attempts made no progress: they repeated their steps, or saved nothing new. "
            "Make the command save checkpoints and load the latest one when it starts."
        )
    return {
        "spent": last["spent"] + max(0, ended - last["began"]),
        "stuck": stuck,
        "avoid": sorted({*last["avoid"], *lost}),
        "written": written or last["written"],
        "ran_out": ran_out,
        "stop": stop,
    }
