"""A run's record: what was submitted. It is written once, and never changes."""

import json
from pathlib import Path

import msgspec
from msgspec import Struct

from alight.errors import AlightError
from alight.store import home

FORMAT = 1
RECORD, SCRIPT, REQUEST = "run.json", "job.sbatch", "request.json"


class Record(Struct, frozen=True, kw_only=True):
    """Kept small, since `status` reads every run's. What only `retry` needs is in REQUEST."""

    format: int = FORMAT
    id: str
    name: str
    created: float
    site: str
    project: str
    cwd: str
    command: tuple[str, ...]
    launcher: str
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    nodes: int = 1
    gpus_per_node: int = 0
    tasks_per_node: int = 1
    ranks_per_node: int = 1
    cpus_per_task: int = 1
    memory: int | None = None
    time: int | None = None
    total_time: int | None = None
    hourly_cost: float | None = None
    """Of one job, in `cost_unit`."""
    cost_unit: str | None = None
    points: int = 0
    """Zero if the run is not a sweep."""
    pack: int = 1
    lanes: int | None = None
    arrays: tuple[tuple[int, int], ...] = ((0, 1),)
    """For each call of sbatch, its first job's number and how many jobs it makes."""
    needs: tuple[str, ...] = ()
    retry_of: str | None = None

    @property
    def folder(self) -> Path:
        return runs_folder() / self.id

    @property
    def is_local(self) -> bool:
        return self.site == "local"


def runs_folder() -> Path:
    return home() / "runs"


def encode(value: object) -> str:
    # The standard library, unlike msgspec, keeps file names and arguments that are not UTF-8.
    return json.dumps(msgspec.to_builtins(value, enc_hook=str), separators=(",", ":"))


def read_record(folder: str | Path) -> Record:
    path = f"{folder}/{RECORD}"
    try:
        with open(path, "rb") as file:
            fields = json.load(file)
        if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
            raise AlightError(f"{path} was written by a newer alight.", "Upgrade alight.")
        return msgspec.convert(fields, Record)
    except (ValueError, OSError, msgspec.ValidationError) as error:
        fix = f"Its script and logs are still in {folder}. Delete that folder to forget the run."
        raise AlightError(f"The record {path} is damaged: {error}.", fix) from None
