"""The files and variables that a search read, so that its result can be kept until one changes."""

import os
from pathlib import Path

from msgspec import Struct

from alight.store import digest
from alight.units import MIB

# Anything larger is data, not a config.
_LARGEST = MIB


class Inputs(Struct):
    """Only digests are kept: a variable or a config may hold a secret."""

    files: dict[str, str] = {}
    variables: dict[str, str] = {}

    def text(self, path: Path) -> str | None:
        try:
            is_config = path.is_file() and path.stat().st_size <= _LARGEST
            text = path.read_text(encoding="utf-8-sig") if is_config else None
        except (OSError, ValueError):
            text = None
        self.files[str(path)] = digest(ascii(text))
        return text

    def variable(self, name: str) -> str | None:
        value = os.environ.get(name)
        self.variables[name] = digest(ascii(value))
        return value

    def are_unchanged(self) -> bool:
        now = Inputs()
        for path in self.files:
            now.text(Path(path))
        for name in self.variables:
            now.variable(name)
        return now == self
