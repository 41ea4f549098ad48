"""Download a plain URL to a file, and check it."""

import hashlib
import http.client
import os
import shutil
import urllib.request
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from alight.assets.asset import Asset
from alight.assets.ledger import Ready
from alight.assets.problem import Problem, problem_for
from alight.terminal import say
from alight.units import MIB

_PATIENCE = 30


def download_url(asset: Asset) -> Ready:
    """A file that is already there is the user's: it is checked, and never replaced."""
    target = Path(asset.path or "")
    try:
        if not target.exists():
            _download(asset, target)
        elif wrong := _wrong_checksum(asset, target):
            reason = f"{target} is already there, with {wrong}"
            raise Problem("other", reason, "Move that file away, or correct the checksum.")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise problem_for(error) from error
    return Ready(asset.label, (str(target),), target.stat().st_size)


def _download(asset: Asset, target: Path) -> None:
    say(f"Downloading {asset.label}")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}")
    request = urllib.request.Request(asset.name, headers={"User-Agent": "alight"})
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    try:
        with (
            urllib.request.urlopen(request, timeout=_PATIENCE) as response,
            draft.open("wb") as file,
            Progress(
                *columns, console=console, transient=True, disable=not console.is_terminal
            ) as bar,
        ):
            size = int(response.headers.get("Content-Length") or 0)
            if size > shutil.disk_usage(target.parent).free:
                raise Problem("disk", f"it does not fit in {target.parent}", "Free some space.")
            task = bar.add_task("", total=size or None)
            while block := response.read(MIB):
                bar.advance(task, file.write(block))
        if draft.stat().st_size < size:
            raise Problem("unreachable", "the server broke off")
        if wrong := _wrong_checksum(asset, draft):
            raise Problem(
                "other", f"what the server sent has {wrong}", "Check the address and the checksum."
            )
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _wrong_checksum(asset: Asset, path: Path) -> str | None:
    if not asset.checksum:
        return None
    method = asset.checksum.partition("=")[0]
    with path.open("rb") as file:
        found = f"{method}={hashlib.file_digest(file, method).hexdigest()}"
    return None if found == asset.checksum else f"{found} instead of {asset.checksum}"
