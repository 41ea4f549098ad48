"""Time alight and another tool side by side, and print their ratio against its target."""

import contextlib
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.support import lab
from tests.support.workspace import Workspace, install_tool


def timed(action):
    """Turn `action` into a contender that reports its own wall time."""

    def contender():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return contender


def medians(*contenders, repeats=7):
    """Each contender returns a figure. Runs are interleaved, so that load hits all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def report(what, ours, theirs, *, at_most, unit="s"):
    ratio = ours / theirs
    verdict = "met" if ratio <= at_most else "MISSED"
    figures = f"{ours:.4g} {unit} against {theirs:.4g} {unit}"
    print(f"{what}: {figures} = {ratio:.3g}x (target {at_most:g}x, {verdict})", flush=True)


@contextlib.contextmanager
def lab_workspace():
    """A user on the lab's login host, with this checkout's alight."""
    with lab.reserved(alone=False):
        lab.up()
        top = Path(tempfile.mkdtemp(prefix="bench-", dir=lab.SCRATCH))
        top.chmod(0o755)
        shutil.chown(top, lab.USER, lab.USER)
        workspace = Workspace(top, tool=install_tool(top / "tool"))
        try:
            yield workspace
        finally:
            workspace.close()
            shutil.rmtree(top, ignore_errors=True)
