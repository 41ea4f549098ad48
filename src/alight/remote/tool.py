"""Name this alight by its content, and start the copy of that name on a host."""

import hashlib
import os

from alight.remote.process import Process, start
from alight.remote.ssh import Connection

# Under the host's home, since no login shell has yet said where else things belong.
HOST_FOLDER = ".local/share/alight"
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def package_files() -> dict[str, bytes]:
    """The installed package, whether it came from a wheel or is an editable checkout."""
    files = {}
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for name in names:
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                files[f"alight{folder[len(_PACKAGE) :]}/{name}"] = file.read()
    return files


def fingerprint(files: dict[str, bytes]) -> str:
    hashed = hashlib.sha256()
    for name, content in sorted(files.items()):
        hashed.update(b"%b\0%d\0%b" % (os.fsencode(name), len(content), content))
    return hashed.hexdigest()[:16]


def in_bash(script: str) -> str:
    """A command that sh, csh and fish all read alike, given no `'`, `!`, `\\` or line break."""
    return f"exec bash --norc -c '{script}'"


def start_agent(connection: Connection) -> Process:
    # Login nodes of two architectures may share one home.
    tool = f'"$HOME/{HOST_FOLDER}/tools/{fingerprint(package_files())}-$HOSTTYPE"'
    return start(connection.arguments(in_bash(f"exec {tool}/bin/python -I {tool}/agent.py")))
