"""What srun does, on one machine: start the tasks, and end them all when one fails.

Usage: spawn TASKS COMMAND...
"""

from __future__ import annotations

import contextlib
import os
import signal

KILL_WAIT = 10


def main(args: list[str]) -> int:
    tasks, *command = args
    running: set[int] = set()

    def kill(*_: object) -> None:
        for leader in tuple(running):
            signal_group(leader, signal.SIGKILL)

    def stop(*_: object) -> None:
        if signal.signal(signal.SIGTERM, signal.SIG_IGN) == signal.SIG_IGN:
            return  # they have been told already
        for leader in tuple(running):
            with contextlib.suppress(ProcessLookupError):
                os.kill(leader, signal.SIGTERM)
        signal.alarm(KILL_WAIT)

    signal.signal(signal.SIGALRM, kill)
    signal.signal(signal.SIGTERM, stop)
    for task in range(int(tasks)):
        env = {**os.environ, "ALIGHT_TASK": str(task), "ALIGHT_TASKS": tasks}
        running.add(os.posix_spawnp(command[0], command, env, setpgroup=0))

    first_failure = 0
    while running:
        leader, status = os.wait()
        running.discard(leader)
        signal_group(leader, signal.SIGKILL)  # whatever the task left behind
        if status and not first_failure:
            first_failure = os.WEXITSTATUS(status) or 128 + os.WTERMSIG(status)
            stop()
    return first_failure


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
