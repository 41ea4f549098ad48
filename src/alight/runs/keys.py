"""Submission keys: a command that is sent again after a lost connection finds its first run."""

import contextlib
import os
import time
from pathlib import Path

from alight.errors import AlightError
from alight.runs.record import Record, read_record, runs_folder
from alight.runs.run import Run
from alight.store import digest, home, make_private


def _link(key: str | None = None) -> Path | None:
    key = key or os.environ.get("ALIGHT_SUBMISSION_KEY")
    return home() / "keys" / digest(key) if key else None


def run_for_key(key: str | None = None) -> Run | None:
    """The run that holds the key, which by default is this command's."""
    link = _link(key)
    with contextlib.suppress(OSError, AlightError):
        return Run(read_record(runs_folder() / link.readlink())) if link else None
    return None


def claimed_run() -> Run | None:
    """The run that holds this command's key, once its submission has an outcome."""
    while (run := run_for_key()) and run.job_id is None:
        with contextlib.suppress(FileNotFoundError):  # Slurm refused it, and it is being removed
            if not run.status().is_open:
                break
        time.sleep(1)
    return run


def claim(record: Record) -> Run | None:
    """None if `record` may be submitted; otherwise the run that got there first."""
    while link := _link():
        make_private(link.parent)
        try:
            link.symlink_to(record.id)  # atomic, on NFS too
        except FileExistsError:
            if winner := claimed_run():
                return winner
            release()
        else:
            break
    return None


def release() -> None:
    if link := _link():
        link.unlink(missing_ok=True)
