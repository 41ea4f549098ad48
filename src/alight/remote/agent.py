"""The host's end of one conversation. It lives no longer than the command that it serves."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

from alight.errors import AlightError
from alight.remote.child import run_command
from alight.remote.login import log_in
from alight.remote.wire import (
    GREETING,
    Channel,
    Command,
    Dropped,
    Failure,
    Hello,
    Offer,
    Pull,
    write_all,
)


def serve(main: Callable[[], None]) -> None:
    """Answer the laptop on standard input and output. `main` is the command line's."""
    write_all(1, GREETING)
    with contextlib.suppress(OSError):
        os.utime(sys.prefix)  # unused installations are cleared away
    import click  # noqa: F401  (every command needs it, and the laptop is still starting up)

    channel = Channel(0, 1)
    with contextlib.suppress(Dropped):
        try:
            _answer(channel, main)
        except AlightError as error:
            _fail(channel, error.message, error.fix)
        except OSError as error:
            place = f": {os.fsdecode(error.filename)}" if error.filename else ""
            _fail(channel, f"On the host: {error.strerror}{place}", "")
    os._exit(0)


def _answer(channel: Channel, main: Callable[[], None]) -> None:
    hello = channel.expect(Hello)
    log_in(fresh=hello.fresh_login)
    root = _expanded(os.fsdecode(hello.folder))
    while True:
        match channel.receive():
            case Offer() as offer:
                from alight.remote.mirror import Mirror

                Mirror(root).receive(channel, offer)
            case Pull() as pull:
                from alight.remote.results import send_results

                _enter(root, pull.cwd)
                return send_results(channel, root, pull)
            case Command() as command:
                _enter(root, command.cwd)
                return run_command(channel, command, main)


def _expanded(folder: str) -> Path:
    expanded = os.path.expandvars(os.path.expanduser(folder))
    if "$" in expanded:
        raise AlightError(
            f"host_folder names a variable that the host does not set: {folder}",
            "Write the path out, or export the variable in your profile there.",
        )
    return (Path.home() / expanded).resolve()


def _enter(root: Path, cwd: bytes) -> None:
    """Stand where the user does. Merely looking, from any folder, creates no project."""
    os.environ["ALIGHT_HOST"] = "local"  # the project's settings may name this very host
    if root.is_dir():
        (folder := root / os.fsdecode(cwd)).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        os.environ |= {"ALIGHT_PROJECT": str(root), "PWD": str(folder)}


def _fail(channel: Channel, message: str, fix: str) -> None:
    channel.send(Failure(*(text.encode(errors="replace").decode() for text in (message, fix))))
    while True:  # the laptop may be in the middle of sending, and reads only afterwards
        channel.receive()
