"""The supervisor's watching thread: it samples usage and looks out for a stall."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from typing import Callable

# Shorter tasks leave no file, and pay for no import.
FIRST_SAMPLE = 1.0
LONGEST_INTERVAL = 60.0
SAMPLES_PER_DOUBLING = 40
# Samples thin out where they are dear, as with a huge address space.
CPU_SHARE = 0.002


def watch(
    run_folder: str, job: str, silent_for: Callable[[], float], stop: Callable[[str], None]
) -> Callable[[], None]:
    """Watch this task's processes. Returns a function to call once the command has been reaped."""
    began = time.time()
    ended = threading.Event()
    last_sample: list[Callable[[], None]] = []

    def loop() -> None:
        if ended.wait(FIRST_SAMPLE):
            return
        from .samples import Recorder
        from .stall import StallWatch

        recorder = Recorder(run_folder, job, began)
        last_sample.append(recorder.finish)
        stall = StallWatch(f"{run_folder}/active-{job}", recorder, silent_for, stop)
        start = next_sample = time.monotonic()
        next_check = start + stall.period
        share = CPU_SHARE if recorder.local_task == 0 else CPU_SHARE / 4
        while not ended.wait(max(0, min(next_sample, next_check) - time.monotonic())):
            now, spent = time.monotonic(), time.thread_time()
            # A full disk or a garbled line must never fail the job.
            with suppress(OSError, ValueError):
                if now >= next_sample:
                    pause = min(max(1, (now - start) / SAMPLES_PER_DOUBLING), LONGEST_INTERVAL)
                    next_sample = now + pause
                    recorder.sample()
                    next_sample = now + max(pause, (time.thread_time() - spent) / share)
                else:
                    next_check = now + stall.period
                    stall.check()

    def finish() -> None:
        ended.set()
        for take in last_sample:
            with suppress(OSError):
                take()

    threading.Thread(target=loop, name="alight-sampler", daemon=True).start()
    return finish
