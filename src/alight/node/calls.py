"""Run an Executor's function calls. Usage: python -m alight_node.calls CHUNK

The chunk's outcomes go to one file, each as a header (call number, length) and a pickle.
"""

from __future__ import annotations

import json
import os
import pickle
import signal
import struct
import sys
import traceback
import zipfile
from collections.abc import Iterator
from typing import Any

ARCHIVE = "calls.zip"
_HEADER = struct.Struct("!QQ")


def outcomes_file(chunk: int, rank: int) -> str:
    return f"outcomes-{chunk}-{rank}"


def cancel_file(number: int) -> str:
    return f"call-{number}.cancelled"


def read_outcomes(path: str, position: int = 0) -> Iterator[tuple[int, bytes, int]]:
    """Each whole outcome after `position`: its call's number, its pickle, and where it ends."""
    with open(path, "rb") as file:
        file.seek(position)
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            number, length = _HEADER.unpack(header)
            if len(outcome := file.read(length)) < length:
                return
            yield number, outcome, file.tell()


def main(args: list[str]) -> int:
    chunk, folder = int(args[0]), os.environ["ALIGHT_RUN_FOLDER"]
    archive = zipfile.ZipFile(os.path.join(folder, ARCHIVE))
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["python"] != (here := "{}.{}".format(*sys.version_info)):
        sys.exit(
            f"alight: The calls come from Python {manifest['python']}, but the job has {here}. "
            "Give the Executor an environment of the same version, with env= or python=."
        )
    sys.path[:0] = [entry for entry in manifest["path"] if entry not in sys.path]
    sys.path.insert(0, str(archive.filename))  # the cloudpickle that wrote the calls
    __import__("cloudpickle")
    del sys.path[0]

    path = os.path.join(folder, outcomes_file(chunk, int(os.environ["ALIGHT_TASK"])))
    with open(path, "ab", buffering=0) as file:
        earlier = list(read_outcomes(path))  # from an attempt before this one
        file.truncate(earlier[-1][2] if earlier else 0)
        size, done = manifest["chunk_size"], {number for number, _, _ in earlier}
        numbers = range(chunk * size, min((chunk + 1) * size, manifest["calls"]))
        done |= {n for n in numbers if os.path.exists(os.path.join(folder, cancel_file(n)))}
        calls = [(n, archive.read(f"call-{n}")) for n in numbers if n not in done]
        shared = archive.read("function") if "function" in archive.namelist() else b""
        if size == 1:
            return max((_call(file, number, shared, call) for number, call in calls), default=0)
        _import_ahead(shared)
        statuses = [_call_apart(file, n, shared, call, manifest["limit"]) for n, call in calls]
        return max(statuses, default=0)


def _call(file: Any, number: int, shared: bytes, call: bytes) -> int:
    try:
        function, args, kwargs = pickle.loads(call)
        function = pickle.loads(shared) if shared else function
        _write(file, number, _dumps(function(*args, **kwargs)), "")
    except BaseException as error:
        traceback.print_exc()
        try:
            pickled = _dumps(error)
        except Exception:
            pickled = b""
        _write(file, number, pickled, traceback.format_exc())
        return 1
    return 0


def _import_ahead(shared: bytes) -> None:
    """Import the function's libraries once, for all the calls. Each call reports any failure."""
    try:
        pickle.loads(shared)
    except Exception:
        return


def _call_apart(file: Any, number: int, shared: bytes, call: bytes, limit: int) -> int:
    """In a process of its own, so that a call that crashes or hangs takes no other with it."""
    child = os.fork()
    if not child:
        signal.alarm(limit)
        status = _call(file, number, shared, call)
        sys.stdout.flush()
        os._exit(status)
    status = os.waitpid(child, 0)[1]
    if status and not any(number == seen for seen, _, _ in read_outcomes(file.name)):
        how = f"exited with status {os.WEXITSTATUS(status)}"
        if os.WIFSIGNALED(status):
            is_late = os.WTERMSIG(status) == signal.SIGALRM
            how = f"was killed by signal {os.WTERMSIG(status)}"
            how = "reached its time limit" if is_late else how
        print(f"alight: Call {number} {how}.")
        _write(file, number, b"", f"Call {number} {how}.")
    return int(bool(status))


def _dumps(value: object) -> bytes:
    pickled: bytes = sys.modules["cloudpickle"].dumps(value)
    return pickled


def _write(file: Any, number: int, pickled: bytes, trace: str) -> None:
    outcome = pickle.dumps((pickled, trace))
    view = memoryview(_HEADER.pack(number, len(outcome)) + outcome)
    while view:
        view = view[file.write(view) :]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
