"""`alight.Executor`."""

import concurrent.futures
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

from alight import api
from alight.executor.futures import Batch, Future
from alight.executor.packing import Call, plan_calls
from alight.runs.run import Run

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Runs functions as jobs. It takes `alight.submit`'s settings, which apply to each call."""

    def __init__(self, **settings: object) -> None:
        self._settings = settings
        self._batches: list[Batch] = []
        self._is_shut = False

    @property
    def runs(self) -> list[Run]:
        """One for each `submit` or `map` so far. `attach` takes their ids."""
        return [batch.run for batch in self._batches]

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Run one call, as one job."""
        return self._start([Call(fn, args, kwargs)], None).futures[0]

    def submit_all(
        self, fn: Callable[..., T], *iterables: Iterable[Any], chunksize: int | None = None
    ) -> list[Future[T]]:
        """Like `map`, as one array, but it returns a future for each call."""
        if chunksize is not None and chunksize < 1:
            raise ValueError("chunksize must be 1 or more")
        calls = [Call(fn, args, {}) for args in zip(*iterables, strict=False)]
        return list(self._start(calls, chunksize).futures) if calls else []

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int | None = None,
    ) -> Iterator[T]:
        """Submit one array at once, and yield the results in order.

        `chunksize` calls run in turn in each job; by default, short calls on CPUs share jobs.
        A call that raises does not cancel the others, whose results stay in the run.
        """
        began = time.monotonic()
        futures = self.submit_all(fn, *iterables, chunksize=chunksize)
        return (
            future.result(None if timeout is None else began + timeout - time.monotonic())
            for future in futures
        )

    @staticmethod
    def attach(run: Run | str | None = None) -> list[Future[Any]]:
        """The futures of an earlier `submit` or `map`, from any process, in their order."""
        return Batch(run if isinstance(run, Run) else api.find(run)).futures

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shut = True
        for batch in self._batches if cancel_futures else ():
            batch.cancel(batch.futures)
        for batch in self._batches if wait else ():
            batch.thread.join()

    def _start(self, calls: list[Call], chunksize: int | None) -> Batch:
        if self._is_shut:
            raise RuntimeError("cannot schedule new futures after shutdown")
        batch = Batch(api.submit(plan_calls(calls, self._settings, chunksize)))
        self._batches.append(batch)
        return batch
