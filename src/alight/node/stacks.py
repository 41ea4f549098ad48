"""Python stacks of a running rank, even one that is blocked in C code and holds the GIL."""

from __future__ import annotations

import os
import time

# SIGURG is ignored by default, so it cannot harm a process that lacks the handler.
SIGNAL = 23
FILE_PREFIX = "alight-stacks-"


def install() -> None:
    """Have this process write its stacks to a nameless file when it gets SIGNAL."""
    import faulthandler

    path = f"{os.environ.get('ALIGHT_NODE_TMP', '/tmp')}/{FILE_PREFIX}{os.urandom(8).hex()}"
    try:
        file = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_APPEND, 0o600)
        os.unlink(path)
    except OSError:
        return
    faulthandler.register(SIGNAL, file, all_threads=True)


def main_stack(pid: int) -> list[str]:
    """The frames of a process's main thread, innermost last; none if it has no handler."""
    try:
        path = _stack_file(pid)
        if path is None:
            return []
        with open(path, errors="replace") as file:
            file.seek(0, os.SEEK_END)
            os.kill(pid, SIGNAL)
            dump = ""
            for _ in range(40):
                time.sleep(0.05)
                more = file.read()
                if dump and not more:
                    break
                dump += more
    except OSError:
        return []
    # faulthandler writes the main thread last, and each thread's innermost frame first.
    frames = dump.rpartition("(most recent call first):\n")[2].splitlines()
    return [frame.strip() for frame in reversed(frames) if frame.startswith("  File ")]


def _stack_file(pid: int) -> str | None:
    for number in sorted(os.listdir(f"/proc/{pid}/fd"), key=int):
        path = f"/proc/{pid}/fd/{number}"
        if FILE_PREFIX in os.readlink(path):
            return path
    return None
