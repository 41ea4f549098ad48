"""The processes that share the job. A plain `python embed.py` is a single rank, number 0."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from store import printable

RANK = int(os.environ.get("RANK", 0))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", 1))
Item = TypeVar("Item")


def say(message: str) -> None:
    if RANK == 0:
        print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def connected() -> Iterator[None]:
    if WORLD_SIZE == 1:
        yield
        return
    import torch.distributed as dist

    # Only small messages pass between ranks, so gloo serves every kind of device.
    dist.init_process_group("gloo", timeout=timedelta(days=1))
    yield
    dist.barrier()
    dist.destroy_process_group()


def gather(value: Any = None) -> list[Any]:
    """Wait for every rank, and return all their values, rank 0's first."""
    values = [value] * WORLD_SIZE
    if WORLD_SIZE > 1:
        import torch.distributed as dist

        try:
            dist.all_gather_object(values, value)
        except RuntimeError as error:
            # The rank that stopped has said why; a traceback from each of the rest would bury that.
            if "connection" not in str(error).lower():
                raise
            sys.exit(f"Rank {RANK} stops, as it has lost its connection to another rank.")
    return values


def progress(task: str, items: list[Item]) -> Iterator[Item]:
    """Whole lines read well in a log. Shares are equal, so rank 0's progress stands for all."""
    started = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == len(items) or now - reported > min(30, 2 + (now - started) / 10):
            left = timedelta(seconds=round((now - started) * (len(items) / done - 1)))
            say(f"{task}: {done / len(items):.0%}, {left} left")
            reported = now
