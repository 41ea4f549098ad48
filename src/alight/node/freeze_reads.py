"""Stand in for frozen files that have been edited, renamed or removed since submission."""

from __future__ import annotations

import os
import stat as modes
import sys

from . import tell
from .freeze import IgnoringOSError, Snapshot, real_listdir, real_open, real_stat
from .freeze_writes import is_written

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_announced: set[str] = set()


def announce(snapshot: Snapshot, path: str) -> None:
    """Name the file in the log. Of a job's processes, the one that makes its marker does."""
    if path in _announced:
        return
    _announced.add(path)
    folder = f"{snapshot.run_folder}/served-{os.environ.get('ALIGHT_JOB', '')}"
    with IgnoringOSError():
        os.makedirs(folder, exist_ok=True)
        real_open(f"{folder}/{snapshot.entry(path)[0]}", "x").close()
        tell(f"{snapshot.shown(path)} has changed; using it as it was submitted.")


def descriptor(content: bytes) -> int:
    """A real file, because C code and shutil use a file's descriptor."""
    if hasattr(os, "memfd_create"):
        number = os.memfd_create("alight")
    else:
        path = f"{os.environ.get('ALIGHT_NODE_TMP', '/tmp')}/alight-{os.urandom(8).hex()}"
        number = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(path)
    with real_open(number, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return number


def stat(snapshot: Snapshot, path: str) -> os.stat_result | None:
    """For a frozen file or folder that is gone."""
    entry = snapshot.entry(path)
    if (entry and entry[0] < 0) or is_written(snapshot, path):
        return None
    pickled: Any = real_stat(snapshot.file).__reduce__()
    fields, extras = pickled[1]
    mode, size = (modes.S_IFREG | 0o644, entry[1]) if entry else (modes.S_IFDIR | 0o755, 0)
    inode = hash(path) & 0xFFFF_FFFF_FFFF
    return os.stat_result((mode, inode, *fields[2:6], size, *fields[7:]), extras)


def listing(snapshot: Snapshot, real: Any, path: Any, folder: str) -> Any:
    """What listdir or scandir would have given, for a folder from which something is gone."""
    names = snapshot.names_in(folder)
    try:
        present = real_listdir(folder)
    except FileNotFoundError:
        if not os.path.isdir(folder):
            return real(path)
        present = []
    gone = [name for name in names.keys() - present if stat(snapshot, f"{folder}/{name}")]
    # What the missing files turned into would be read as well as them, or in their place.
    contents = {snapshot.submitted(f"{folder}/{name}") for name in gone} - {None, b""}
    successors = {
        name
        for name in set(present) - names.keys()
        if f"{name}.py" in gone or _holds(snapshot, f"{folder}/{name}", contents)
    }
    if real.__name__ == "listdir":
        return [name for name in present if name not in successors] + gone
    kept = [entry for entry in real(path) if entry.name not in successors] if present else []
    return _Scan(kept + [_GoneEntry(os.fspath(path), name) for name in gone])


def _holds(snapshot: Snapshot, path: str, contents: set[Any]) -> bool:
    with IgnoringOSError():
        if path.endswith(snapshot.endings) and real_stat(path).st_size in map(len, contents):
            with real_open(path, "rb") as file:
                return file.read() in contents
    return False


class _Scan:
    def __init__(self, entries: list[Any]) -> None:
        self.entries = iter(entries)

    def __iter__(self) -> _Scan:
        return self

    def __next__(self) -> Any:
        return next(self.entries)

    def close(self, *_: object) -> None:
        pass

    __enter__, __exit__ = __iter__, close


class _GoneEntry:
    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def stat(self, **_: object) -> os.stat_result:
        return os.stat(self.path)

    def is_dir(self, **_: object) -> bool:
        return os.path.isdir(self.path)

    def is_file(self, **_: object) -> bool:
        return os.path.isfile(self.path)

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink


def take_over_main() -> None:
    """CPython's C code opens the main script itself, unless its path has an importer.

    Then it takes the script for a zip, puts it on sys.path, and calls runpy to run it.
    """
    import runpy
    from importlib.machinery import SourceFileLoader

    typed = sys.argv[0]
    path = os.path.join(os.getcwd(), typed) if sys.version_info >= (3, 9) else typed
    usual = runpy._run_module_as_main  # type: ignore[attr-defined]

    def run_main(*_: object) -> None:
        runpy._run_module_as_main = usual  # type: ignore[attr-defined]
        sys.path_importer_cache[path] = None
        is_safe_path = getattr(sys.flags, "safe_path", False)
        sys.path[:1] = [] if is_safe_path else [os.path.dirname(os.path.realpath(path))]
        names, loader = vars(sys.modules["__main__"]), SourceFileLoader("__main__", path)
        names.update(__file__=path, __cached__=None, __loader__=loader)
        try:
            exec(loader.source_to_code(loader.get_data(path), path), names)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    sys.path_importer_cache[path] = run_main  # type: ignore[assignment]
    runpy._run_module_as_main = run_main  # type: ignore[attr-defined]
