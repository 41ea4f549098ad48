"""What has been downloaded and verified, so that the next run needs no network and no import."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from alight.assets.asset import Asset
from alight.assets.variables import LOCATIONS
from alight.store import digest, home, write_atomically
from alight.units import DAY, format_size

FORMAT = 1


class Ready(Struct, frozen=True):
    """An asset on disk. With no paths, it is a string that only looked like one."""

    label: str
    paths: tuple[str, ...] = ()
    """What must still exist; the first is the asset's own folder or file."""
    size: int = 0
    revision: str | None = None
    pins: dict[str, str] = {}
    """Files of the Hub's cache that say which commit a branch means, and what they held."""

    @property
    def description(self) -> str:
        revision = f" at {self.revision[:8]}" if self.revision else ""
        return f"{self.label}{revision} ({format_size(self.size)})"


class _Entry(Struct, frozen=True):
    format: int
    ready: Ready
    stamp: float
    """When it was written, or for a URL, when its file was last changed."""


class Ledger:
    """Entries hold for one set of caches and one environment."""

    def __init__(self, environ: Mapping[str, str], environment: list[str]) -> None:
        self._scope = (*(environ.get(name, "") for name in LOCATIONS), *environment)

    def recall(self, asset: Asset) -> Ready | None:
        try:
            entry = msgspec.json.decode(self._file(asset).read_bytes(), type=_Entry)
            ready = entry.ready
            for path in ready.paths:
                os.stat(path)
            if any(Path(pin).read_text() != commit for pin, commit in ready.pins.items()):
                return None
            if asset.kind == "url" and entry.stamp != _stamp(asset):
                return None
        except (OSError, msgspec.DecodeError):
            return None
        absent_lately = asset.certainty == "guess" and time.time() - entry.stamp < DAY
        return ready if entry.format == FORMAT and (ready.paths or absent_lately) else None

    def record(self, asset: Asset, ready: Ready) -> None:
        write_atomically(
            self._file(asset), msgspec.json.encode(_Entry(FORMAT, ready, _stamp(asset)))
        )

    def _file(self, asset: Asset) -> Path:
        return home() / "assets" / f"{digest(asset.essence, *self._scope)}.json"


def _stamp(asset: Asset) -> float:
    return os.stat(asset.path).st_mtime if asset.kind == "url" and asset.path else time.time()
