"""The small files in which either end remembers things between commands."""

from pathlib import Path
from typing import TypeVar

import msgspec

from alight.store import write_atomically

FORMAT = 1
Record = TypeVar("Record")


def load(path: Path, kind: type[Record]) -> Record:
    """The record, or an empty one: forgetting costs time, and never data."""
    try:
        version, record = msgspec.msgpack.decode(path.read_bytes(), type=tuple[int, msgspec.Raw])
        return msgspec.msgpack.decode(record, type=kind) if version == FORMAT else kind()
    except (FileNotFoundError, msgspec.DecodeError):
        return kind()


def save(path: Path, record: object) -> None:
    write_atomically(path, msgspec.msgpack.encode((FORMAT, record)))
