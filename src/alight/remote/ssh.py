"""One shared OpenSSH connection to a host, made with the user's own configuration.

This module imports next to nothing, so that the host can get going while the laptop loads the rest.
"""

import hashlib
import os
import signal
import stat

from alight.remote.head_start import socket_folder


class Process:
    """An ssh with pipes for its streams, in a session of its own so that Ctrl-C spares it.

    The subprocess module takes as long to import as a whole round trip to the host.
    """

    def __init__(self, *arguments: str) -> None:
        stdin, self.stdin = os.pipe()
        self.stdout, stdout = os.pipe()
        self.stderr, stderr = os.pipe()
        ends = (stdin, stdout, stderr)
        actions = [(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(ends)]
        try:
            self.pid = os.posix_spawnp(
                "ssh", ["ssh", *arguments], os.environ, file_actions=actions, setsid=True
            )
        except FileNotFoundError:
            raise _error("There is no ssh on PATH.", "Install the OpenSSH client.") from None
        finally:
            for end in ends:
                os.close(end)

    def finish(self) -> tuple[int, str, str]:
        """Wait for the end; return the exit status and the short output and complaints."""
        os.close(self.stdin)
        with open(self.stdout, "rb") as stdout, open(self.stderr, "rb") as stderr:
            output, complaints = (s.read().decode(errors="replace") for s in (stdout, stderr))
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]), output, complaints.strip()

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        for end in (self.stdin, self.stdout, self.stderr):
            os.close(end)


class Connection:
    def __init__(self, host: str) -> None:
        self.host = host
        status, config, complaints = Process("-G", "-T", "--", host).finish()
        if status:
            raise _error(f"ssh cannot work out how to reach {host}: {complaints}")
        pairs = [line.partition(" ")[::2] for line in config.splitlines()]
        self.config = dict(pairs)
        self.identities = [value for key, value in pairs if key == "identityfile"]
        self.own_socket = f"{_private_folder()}/{hashlib.sha256(config.encode()).hexdigest()[:16]}"
        # Where the user shares connections already, theirs saves a second factor too.
        self.socket = self.config.get("controlpath", self.own_socket)

    def is_open(self) -> bool:
        return self._control("check")[0] == 0

    def arguments(self, command: str) -> list[str]:
        """ssh's arguments for running a command over the open connection, and over no other."""
        options = (
            "ControlMaster=no",
            "RemoteCommand=none",
            "ClearAllForwardings=yes",
            "PermitLocalCommand=no",
            "ProxyCommand=false",  # else ssh logs in by itself when the shared connection is gone
        )
        return ["-T", "-S", self.socket, *(f"-o{o}" for o in options), "--", self.host, command]

    def tunnel(self, local_port: int, address: str, port: int) -> bool:
        """Lead a port of this machine to one that the host can reach; False if it is taken."""
        return self._control("forward", "-L", f"127.0.0.1:{local_port}:{address}:{port}")[0] == 0

    def _control(self, order: str, *arguments: str) -> tuple[int, str, str]:
        return Process("-F", "none", "-S", self.socket, "-O", order, *arguments, "host").finish()


def _private_folder() -> str:
    """Whoever can open a socket in it is logged in as the user."""
    folder = socket_folder()
    os.makedirs(folder, 0o700, exist_ok=True)
    facts = os.lstat(folder)
    if facts.st_uid != os.getuid() or facts.st_mode != stat.S_IFDIR | 0o700:
        raise _error(f"{folder} is not private to you.", "Remove it, or set XDG_RUNTIME_DIR.")
    return folder


def _error(message: str, fix: str = "") -> Exception:
    from alight.errors import AlightError

    return AlightError(message, fix)
