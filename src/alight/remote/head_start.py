"""Let the host load its half of a command while the laptop loads its own.

Starting early never logs in and changes nothing, so a guess at the host is good enough.
"""

import os

TYPE_CHECKING = False  # even `typing` is too slow to import here
if TYPE_CHECKING:
    from alight.remote.ssh import Connection, Process

_started: "dict[str, tuple[Connection, Process]]" = {}


def socket_folder() -> str:
    """Short, since the paths of sockets are limited to about 100 characters."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = len(runtime) < 40 and os.access(runtime, os.W_OK)
    return f"{runtime if usable else '/tmp'}/alight-ssh-{os.getuid()}"


def start_early(host: str | None) -> None:
    if host := host or _last_host():
        try:  # noqa: SIM105 (contextlib is slow to import)
            _started[host] = _start(host)
        except Exception:  # it comes up again, in its proper place, if the guess was right
            pass


def take_agent(host: str) -> "tuple[Connection, Process]":
    started = _started.pop(host, None) or _start(host)
    if _last_host() != host:
        os.symlink(host, draft := f"{_hint()}.{os.getpid()}")
        os.replace(draft, _hint())
    return started


def _start(host: str) -> "tuple[Connection, Process]":
    from alight.remote.ssh import Connection
    from alight.remote.tool import start_agent

    connection = Connection(host)
    return connection, start_agent(connection)


def _hint() -> str:
    """A link whose text is the host that was last used from this folder."""
    return f"{socket_folder()}/last-host-{os.stat('.').st_ino}"


def _last_host() -> str | None:
    try:
        return os.readlink(_hint()) if os.lstat(_hint()).st_uid == os.getuid() else None
    except OSError:
        return None
