"""Runs as `sitecustomize` in every Python process of a job, and then gets out of the way."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Time for a crashed rank's exit handlers, before it is taken to be stuck in them.
_LONGEST_EXIT = 30


def start(archive: str) -> None:
    from . import freeze, group, offline, stacks

    sys.path[:] = [entry for entry in sys.path if entry != archive]
    sys.meta_path.append(_NodeFinder(archive))
    for hook in (freeze, offline, group, stacks):
        hook.install()
    _run_own_sitecustomize()
    if os.environ.get("ALIGHT_SUPERVISOR") == str(os.getppid()):
        _exit_after_crash()


class _NodeFinder:
    """Last in line, it provides `alight.node` where alight is not installed."""

    def __init__(self, archive: str) -> None:
        self._path = [os.path.join(archive, "fallback")]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "alight":
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, self._path)


def _run_own_sitecustomize() -> None:
    """Ours hid the one that the environment or the site may have."""
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _exit_after_crash() -> None:
    """Python waits for threads and exit handlers, which may wait for the other ranks for ever."""
    show = sys.excepthook

    def show_and_set_deadline(kind: Any, error: Any, traceback: Any) -> None:
        show(kind, error, traceback)
        is_fatal = getattr(sys, "last_value", None) is error and not hasattr(sys, "ps1")
        if is_fatal and not sys.flags.inspect:
            import faulthandler

            faulthandler.dump_traceback_later(_LONGEST_EXIT, exit=True, file=2)

    sys.excepthook = show_and_set_deadline
