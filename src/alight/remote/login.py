"""Give the agent what a login shell would: modules, and often Slurm itself, come only from there.

The shell runs apart, so that start-up files may chatter, read input or `exec` another shell.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from msgspec import Struct

from alight.node.secrets import is_secret
from alight.remote import records

_BEGIN, _END = b"\0alight begin\0", b"\0alight end\0\n"
_REPORT = r"""
printf '\0alight begin\0%s\0' "$(umask)"; env -0; printf '\0alight end\0\n'
"""
# csh has no login form that takes a command, but its .cshrc has run before us.
_OTHER_SHELLS = ("zsh", "fish", "ksh")


class Login(Struct):
    connection: str = ""
    umask: int = 0o022
    variables: dict[bytes, bytes] = {}


def log_in(*, fresh: bool) -> None:
    """A login shell can take seconds, so commands that only look reuse this connection's last."""
    record = Path(sys.prefix) / "login"
    connection = os.environ.get("SSH_CONNECTION", "")
    login = Login() if fresh else records.load(record, Login)
    if not connection or login.connection != connection:
        umask, variables = _ask_shells()
        login = Login(connection, umask, variables)
        public = {n: v for n, v in variables.items() if not is_secret(*map(os.fsdecode, (n, v)))}
        with contextlib.suppress(OSError):  # a full home must not stand in the way of `clean`
            records.save(record, Login(connection, umask, public))
    os.umask(login.umask)
    os.environb.update(login.variables)


def _ask_shells() -> tuple[int, dict[bytes, bytes]]:
    shells = ["bash"]
    if os.path.basename(own := os.environ.get("SHELL", "")) in _OTHER_SHELLS:
        shells.append(own)
    umask, variables = os.umask(0o077), dict(os.environb)
    os.umask(umask)
    for shell in shells:
        if report := _report(shell, variables, umask):
            mask, *entries = report.split(b"\0")
            umask = int(mask, 8)
            variables |= dict(entry.partition(b"=")[::2] for entry in entries if entry)
    variables.pop(b"ALIGHT_REPORT", None)
    return umask, variables


def _report(shell: str, variables: dict[bytes, bytes], umask: int) -> bytes:
    with subprocess.Popen(
        [shell, "-lc", 'exec bash --norc -c "$ALIGHT_REPORT"'],
        env=variables | {b"ALIGHT_REPORT": _REPORT.encode()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        umask=umask,
    ) as process:
        output = b""
        # Not to the end of the stream, which an ssh-agent started by the profile may hold open.
        for line in process.stdout or ():
            output += line
            if output.endswith(_END):
                return output.partition(_BEGIN)[2].removesuffix(_END)
    return b""
