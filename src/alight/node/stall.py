"""Notice that the whole job is silent and idle, log each rank's stack, and end it if asked to."""

from __future__ import annotations

import os
import time
from typing import Callable

from .gpus import Gpu
from .processes import Totals, rank_of
from .samples import Recorder
from .stacks import main_stack

# Half of NCCL's default time-out, so that the stacks are logged before its watchdog aborts.
DUMP_AFTER = 300
IDLE_CORES = 0.03
IDLE_BYTES_PER_SECOND = 20_000
# A rank that waits in an NCCL or RCCL collective keeps its GPU and about one core spinning.
CORES_PER_SPINNING_GPU = 1.25
MOST_FRAMES = 30


def is_working(cores: float, bytes_per_second: float, gpus: list[Gpu]) -> bool:
    """Whether a task does more than wait, given its rates and its own GPUs' readings."""
    loaded = [gpu for gpu in gpus if gpu.load]
    spinning = sum(gpu.traffic == 0 and (gpu.load or 0) > 90 for gpu in loaded)
    return (
        len(loaded) > spinning
        or cores > IDLE_CORES + CORES_PER_SPINNING_GPU * spinning
        or bytes_per_second > IDLE_BYTES_PER_SECOND
    )


class StallWatch:
    """Tasks that print or work touch one shared file. The job stalls when nobody does."""

    def __init__(
        self,
        marker: str,
        recorder: Recorder,
        silent_for: Callable[[], float],
        stop: Callable[[str], None],
    ) -> None:
        self._timeout = float(os.environ.get("ALIGHT_STALL_SECONDS") or "inf")
        self._dump_after = min(DUMP_AFTER, self._timeout)
        self.period = max(0.5, self._dump_after / 10)
        self._marker, self._recorder = marker, recorder
        self._silent_for, self._stop = silent_for, stop
        self._totals = Totals(0, 0, 0, 0)
        self._checked = self._active = time.monotonic()
        self._touched = 0
        self._dumped: float | None = None

    def check(self) -> None:
        now = time.monotonic()
        busy, touched = self._is_busy(now - self._checked), self._read_marker()
        self._checked = now
        if busy and touched == self._touched:
            with open(self._marker, "w"):
                os.utime(self._marker)
            touched = self._read_marker()
        if busy or touched != self._touched:
            self._touched, self._active, self._dumped = touched, now, None
        quiet = now - self._active
        if self._dumped is None:
            if quiet >= self._dump_after:
                self._dump(quiet)
                self._dumped = time.monotonic()
        # Stopping one task ends them all, so the others first get time to log their stacks.
        elif quiet >= self._timeout and now - self._dumped >= min(2 * self.period + 2, 45):
            self._stop(f"stalled: no output and no work for {quiet:.0f} s (--stall-timeout)")
            self._timeout = float("inf")

    def _is_busy(self, seconds: float) -> bool:
        before, self._totals = self._totals, self._recorder.totals(exact_memory=False)
        return self._silent_for() < seconds or is_working(
            abs(self._totals.cpu - before.cpu) / seconds,
            abs(self._totals.transferred - before.transferred) / seconds,
            self._own_gpus(),
        )

    def _own_gpus(self) -> list[Gpu]:
        gpus = self._recorder.latest_gpus()
        tasks, nodes = (int(os.environ[f"ALIGHT_{name}"]) for name in ("TASKS", "NODE_COUNT"))
        share, left_over = divmod(len(gpus), max(1, tasks // nodes))
        return gpus if left_over else gpus[self._recorder.local_task * share :][:share]

    def _read_marker(self) -> int:
        try:
            # Opening the file makes NFS fetch its attributes afresh.
            with open(self._marker) as file:
                return os.fstat(file.fileno()).st_mtime_ns
        except FileNotFoundError:
            return 0

    def _dump(self, quiet: float) -> None:
        recorder = self._recorder
        members = recorder.family.members()
        ranks = {pid: rank_of(pid) for pid in members}
        stacks: dict[str, list[str]] = {}
        # With ranks, leave out their launcher and their data-loading workers.
        for pid in [pid for pid in members if ranks[pid] is not None] or members[:17]:
            name = f"process {pid}" if ranks[pid] is None else f"rank {ranks[pid]}"
            if name not in stacks and (stack := main_stack(pid)):
                stacks[name] = stack[-MOST_FRAMES:]
        lines = [f"no output and no work for {quiet:.0f} s"] if recorder.task == 0 else []
        for name, stack in stacks.items():
            lines += [f"stack of {name} on {recorder.node}: {frame}" for frame in stack]
        for line in lines:
            os.write(2, f"alight: {line}\n".encode(errors="replace"))
