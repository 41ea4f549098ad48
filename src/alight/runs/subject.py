"""What `why` and `usage` are asked about: a run, or a Slurm job that alight did not start."""

import re
import time
from contextlib import suppress
from pathlib import Path

from alight.errors import UsageError
from alight.runs.listing import find
from alight.runs.record import Record
from alight.runs.state import Status
from alight.runs.watch import statuses
from alight.slurm import jobs
from alight.slurm.command import SlurmError, available


def find_subject(name: str | None, project: Path) -> tuple[Record, Status] | list[jobs.Job]:
    """The run, or else the job with that id. In an array, a bare id means all elements."""
    try:
        record = find(name, project)
    except UsageError:
        if not (name and re.fullmatch(r"[0-9]{1,10}(_[0-9]{1,10})?", name) and available()):
            raise
        return _find_jobs(name)
    (status,) = statuses([record])
    named = [point for point in status.points if any(a.job_id == name for a in point.attempts)]
    return record, Status(tuple(named)) if named else status


def _find_jobs(name: str) -> list[jobs.Job]:
    seen: list[jobs.Job] = []
    with suppress(SlurmError):  # Accounting may be off.
        seen += jobs.in_accounting([name], time.time())
    # The queue is more up to date, but only accounting has exit codes.
    codes = {job.id: job for job in seen}
    for job in jobs.in_queue():
        if job.id not in codes or codes[job.id].state != job.state or job.state == "pending":
            codes[job.id] = job
    if found := [job for job in codes.values() if name in (job.id, job.id.partition("_")[0])]:
        return found
    fix = "If you have its log, `alight why --log FILE` reads that."
    raise UsageError(f"Neither alight nor Slurm knows a job {name}.", fix)
