"""Tell each task where the others listen, for frameworks that want the whole list."""

from __future__ import annotations

import json
import os
import socket
import time

# Tasks arrive once they have imported their framework, which a busy file system can drag out.
_LONGEST_WAIT = 1800


def tf_config() -> str:
    task = int(os.environ["ALIGHT_TASK"])
    cluster = {"worker": _addresses(task, int(os.environ["ALIGHT_TASKS"]))}
    return json.dumps({"cluster": cluster, "task": {"type": "worker", "index": task}})


def _addresses(task: int, tasks: int) -> list[str]:
    """Each task finds a free port and leaves its address in the run folder, which is private."""
    attempt = f"{os.environ['ALIGHT_JOB']}-{os.environ['MASTER_PORT']}"
    folder = os.path.join(os.environ["ALIGHT_RUN_FOLDER"], f"peers-{attempt}")
    os.makedirs(folder, exist_ok=True)
    with socket.socket() as held:
        held.bind(("", 0))
        if task not in _listed(folder):  # else an earlier process of this task has answered
            host = os.environ.get("SLURMD_NODENAME", "localhost")
            open(f"{folder}/{task}={host}:{held.getsockname()[1]}", "w").close()
        deadline = time.monotonic() + _LONGEST_WAIT
        while len(known := _listed(folder)) < tasks:
            if time.monotonic() > deadline:
                raise SystemExit(f"alight: Only {len(known)} of {tasks} tasks started TensorFlow.")
            time.sleep(0.2)
    return [known[index] for index in range(tasks)]


def _listed(folder: str) -> dict[int, str]:
    entries = (name.partition("=") for name in sorted(os.listdir(folder)))
    return {int(task): address for task, _, address in entries}
