"""One task's usage samples, as JSON lines in a file that the tasks of a node share."""

from __future__ import annotations

import json
import os
import time

from .gpus import Gpu, GpuReader
from .processes import Family, Totals

FORMAT = 1
# The share of a core that a vendor's tool may use. A slow one is asked more rarely.
TOOL_SHARE = 0.004


class Recorder:
    def __init__(self, run_folder: str, job: str, began: float) -> None:
        self.node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
        self.task = int(os.environ.get("ALIGHT_TASK", "0"))
        self.local_task = int(os.environ.get("ALIGHT_LOCAL_TASK", "0"))
        self.family = Family()
        self._path = f"{run_folder}/usage-{job}-{self.node}.jsonl"
        self._began = began
        self._gpus = GpuReader()
        self._next_reading = 0.0

    def totals(self, *, exact_memory: bool = True) -> Totals:
        totals = self.family.totals(exact_memory=exact_memory)
        return totals._replace(cpu=max(0.0, totals.cpu - self._gpus.cpu_spent))

    def sample(self) -> None:
        gpus = []
        if self.local_task == 0 and time.monotonic() >= self._next_reading:
            spent = self._gpus.cpu_spent
            gpus = self._gpus.read()
            self._next_reading = time.monotonic() + (self._gpus.cpu_spent - spent) / TOOL_SHARE
        self._write(self.totals(), gpus)

    def finish(self) -> None:
        """Record the final CPU time. No vendor tool is asked, since it might hang."""
        self._write(self.totals(), [])

    def latest_gpus(self) -> list[Gpu]:
        """The node's last reading, whichever task took it."""
        with open(self._path, "rb") as file:
            file.seek(max(0, os.path.getsize(self._path) - 65536))
            lines = [line for line in file if line.startswith(b'{"v"') and b'"gpus"' in line]
        return [Gpu(*gpu) for gpu in json.loads(lines[-1])["gpus"]] if lines else []

    def _write(self, totals: Totals, gpus: list[Gpu]) -> None:
        record = {
            "v": FORMAT,
            "task": self.task,
            "began": round(self._began, 2),
            "at": round(time.time(), 2),
            "cpu": round(totals.cpu, 2),
            "memory": totals.memory,
            "peak": totals.peak,
            **({"gpus": gpus} if gpus else {}),
        }
        # One write a line: appends from a single node do not mix, even on NFS.
        with open(self._path, "ab", buffering=0) as file:
            file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
