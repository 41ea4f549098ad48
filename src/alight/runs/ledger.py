"""Which jobs a run has, according to its folder.

Whoever submits a job for a run, alight or an earlier job, leaves `job-ID.queued` there.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec import Struct

from alight.node.ends import job_file, read_json, write_json
from alight.runs.record import Record

T = TypeVar("T")


class Queued(Struct, frozen=True, array_like=True):
    attempt: int
    offset: int
    """Added to an array index, it gives the job's number within the sweep."""
    first_index: int
    size: int


class Entry(Struct, frozen=True):
    """One attempt at one point."""

    job_id: str
    key: str
    """What the attempt's files are named by: the job's id, and its slot if it shares the job."""


class Ledger(Struct, frozen=True):
    names: frozenset[str]
    queued: dict[str, Queued]

    def has(self, key: str, kind: str) -> bool:
        return f"job-{key}.{kind}" in self.names

    def entries(self, record: Record) -> list[list[Entry]]:
        """For each point, its attempts in order. A run that is no sweep has one point."""
        points: list[list[Entry]] = [[] for _ in range(record.points or 1)]
        for job, queued in sorted(self.queued.items(), key=lambda item: item[1].attempt):
            for index in range(queued.first_index, queued.first_index + queued.size):
                job_id = f"{job}_{index}" if record.points else job
                first = (queued.offset + index) * record.pack
                for slot, attempts in enumerate(points[first : first + record.pack]):
                    key = f"{job_id}.{slot}" if record.pack > 1 else job_id
                    attempts.append(Entry(job_id, key))
        return points

    def unsent(self, record: Record) -> list[tuple[int, int]]:
        """The calls of sbatch for which no job is known."""
        sent = {(q.offset, q.size) for q in self.queued.values() if q.attempt == 1}
        return [array for array in record.arrays if array not in sent]


def read_job_file(folder: str, key: str, kind: str, shape: type[T]) -> T | None:
    """None if it is missing, unfinished or damaged. Slurm's word then stands in for it."""
    try:
        return msgspec.convert(read_json(job_file(folder, key, kind)), shape)
    except msgspec.ValidationError:
        return None


def read_ledger(record: Record) -> Ledger:
    folder = str(record.folder)
    names = frozenset(os.listdir(folder))
    jobs = (name[len("job-") : -len(".queued")] for name in names if name.endswith(".queued"))
    written = ((job, read_job_file(folder, job, "queued", Queued)) for job in jobs)
    return Ledger(names, {job: queued for job, queued in written if queued})


def note_queued(record: Record, job: str, array: tuple[int, int]) -> None:
    write_json(job_file(record.folder, job, "queued"), [1, array[0], 0, array[1]])


def adopt(record: Record, ledger: Ledger, job_ids: Iterable[str]) -> Ledger:
    """Enter a job whose sbatch never answered, if it is among `job_ids` or has written a log.

    Submission stops at the first such call, so an unknown job can only be that one.
    """
    if not (unsent := ledger.unsent(record)):
        return ledger
    logged = (name.removeprefix("job-") for name in ledger.names if name.endswith(".log"))
    jobs = {each.partition(".")[0].partition("_")[0] for each in (*job_ids, *logged)}
    job = min(filter(str.isdecimal, jobs - ledger.queued.keys()), key=int, default=None)
    if job is None:
        return ledger
    with contextlib.suppress(OSError):  # a full disk must not hide the job
        note_queued(record, job, unsent[0])
    offset, size = unsent[0]
    return Ledger(ledger.names, ledger.queued | {job: Queued(1, offset, 0, size)})
