"""What the builder is asked to make, and how it fails."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FORMAT = 1


class BuildError(Exception):
    """Its arguments are the cause and a one-line fix."""


class Order(NamedTuple):
    project: str
    uv: str
    lines: Sequence[str] = ()
    """Lines of a requirements file, with no relative path but `.`, the project."""
    files: Sequence[str] = ()
    """Files that only uv can read, such as a pyproject.toml with sources."""
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()
    locked: Sequence[str] = ()
    """Pins from uv.lock: binding, unless the base has a say."""
    preferred: Sequence[str] = ()
    """Pins from the last build: kept where they still fit."""
    excludes: Sequence[str] = ()
    editable: str = ""
    """The project, if it is a package. It is installed as a link to its live code."""
    paths: Sequence[str] = ()
    """Folders for sys.path."""
    build_requires: Sequence[str] = ()
    backends: Sequence[str] = ("",)
    """PyTorch's indexes to try; "" is the ordinary index."""
    python: str = ""
    arch: str = ""
    """Set to resolve for another machine."""
    wheels: str = ""
    """A folder to use instead of any index."""
    name: str = ""
    """The environment's name in the store, if it was needed before resolving."""
    base_mark: str = ""
    local_mark: str = ""
    """With `base_mark`, what decides the content besides the pins."""
    previous: str = ""
    """An environment in the store to start from."""

    @classmethod
    def read(cls, folder: Path) -> Order:
        return cls(**json.loads((folder / "order.json").read_text()))

    def write(self, folder: Path) -> None:
        (folder / "order.json").write_text(json.dumps(self._asdict()))


def canonical(requirement: str) -> str:
    """The normalised name of the package that a requirement or a pin starts with."""
    name = re.match(r"[A-Za-z0-9][\w.-]*", requirement.strip())
    return re.sub(r"[-_.]+", "-", name[0]).lower() if name else ""


def is_pin(line: str) -> bool:
    return re.match(r"[\w.-]+==", line) is not None


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)
