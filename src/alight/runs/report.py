"""A run's status as plain data, which `--json` prints."""

import time
from typing import Any

from alight.runs.record import Record
from alight.runs.state import Attempt, Point, Status


def brief(record: Record, status: Status) -> dict[str, Any]:
    point, attempt = status.point, status.attempt
    first = next((each.attempts[0] for each in status.points if each.attempts), None)
    job = first if record.points else attempt
    return {
        "id": record.id,
        "name": record.name,
        "job_id": job and job.job_id.partition("_")[0],
        "state": status.state,
        "exit_code": None if status.is_open else attempt and attempt.exit_code,
        "attempts": max(len(each.attempts) for each in status.points),
        "folder": str(record.folder),
        "site": record.site,
        "project": record.project,
        "created": time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(record.created)),
        "reason": point.reason,
        "failed_rank": attempt.failure.rank if attempt and attempt.failure else None,
        **({"counts": dict(status.counts)} if record.points else {}),
    }


def full(record: Record, status: Status) -> dict[str, Any]:
    """With each attempt, or for a sweep each point."""
    if not record.points:
        return brief(record, status) | {"history": _history(status.point)}
    from alight.runs.request import read_request

    points = [
        {"task": asked.task, "values": asked.values, "state": seen.state, "history": _history(seen)}
        for asked, seen in zip(read_request(record).points, status.points, strict=True)
    ]
    return brief(record, status) | {"points": points}


def _history(point: Point) -> list[dict[str, Any]]:
    def fields(attempt: Attempt) -> dict[str, Any]:
        names = ("job_id", "state", "exit_code", "began", "ended", "failure")
        return {name: getattr(attempt, name) for name in names}

    return [fields(attempt) for attempt in point.attempts]
