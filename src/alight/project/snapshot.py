"""Freeze a project's sources and configuration into one archive, which node/freeze.py serves."""

import marshal
import os
import stat
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from alight.errors import Finding
from alight.node.freeze import stamp
from alight.node.freeze_writes import mark, named_as_written
from alight.node.secrets import has_secret_shape
from alight.project.archive import Archive
from alight.project.code import Code, read_code
from alight.project.files import looks_secret
from alight.project.freezable import CONFIGS, MOST_FILES, SOURCES, Walk, role, too_large
from alight.project.layers import Project
from alight.project.settings import Settings
from alight.store import home, make_private, store_root
from alight.units import format_size

LARGEST_FILE = 8 * 2**20
LARGEST_UNSURE_FILE = 2**19
LARGEST_ARCHIVE = 2**30
_MOST_SHARED_MARKS = 1000
# File systems that count in whole seconds hide a second edit this soon after the first.
_SETTLED = 3 * 10**9

# Where its content starts in the archive (-1 if it is only watched), size, stamp, and is_firm.
Entry = tuple[int, int, tuple[int, ...], bool]


def write_snapshot(
    project: Project,
    command: tuple[str, ...],
    settings: Settings,
    target: Path,
    code: Code | None = None,
) -> tuple[Finding, ...]:
    """Pass `code` if it has been read already. With --no-freeze nothing is written."""
    if not settings.freeze:
        return ()
    code = code or read_code(command, project)
    files, findings = _choose_files(code, target), list(_out_of_reach(code))
    if settings.dependency:  # the job that it waits for may write its configuration
        files = {path: is_firm and path.endswith(SOURCES) for path, is_firm in files.items()}
    _offer_marks([path for path, is_firm in files.items() if not is_firm])
    draft = target.with_suffix(".part")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            findings += _write(Archive(file), files, str(project.root))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return tuple(findings)


def _choose_files(code: Code, target: Path) -> dict[str, bool]:
    """Real paths, each with whether it is surely no job's output."""
    root, cwd = code.project.root, code.project.cwd
    walk = Walk(root, leave_out={str(home()), str(store_root()), str(target.parent)})
    folders: dict[str, str] = {}

    def real(path: str | Path) -> str:
        folder, name = os.path.split(path)
        if folder not in folders:
            folders[folder] = os.path.realpath(folder)
        return os.path.join(folders[folder], name)

    files = {real(f"{root}/{path}"): is_firm for path, is_firm in walk.found.items()}
    for name, is_config in _named_files(code.command.words):
        path = real(cwd / name)
        inside = os.path.relpath(path, root) if path.startswith(f"{root}/") else name.lstrip("./")
        is_result = role(inside) == "output" or os.path.dirname(inside) in walk.beside_weights
        if is_config or not is_result:
            files.setdefault(path, name.endswith(SOURCES))
    for script in filter(None, (code.script, *(module.path for module in code.modules))):
        files[real(script)] = True
    if code.shell:
        rewritten = {os.path.basename(name) for name in named_as_written(code.shell)}
        files = {path: x for path, x in files.items() if os.path.basename(path) not in rewritten}
    if len(files) > MOST_FILES:
        raise too_large(f"The job has over {MOST_FILES:,} sources and config files")
    return files


def _named_files(words: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each with whether it is surely an input, wherever it lies."""
    for before, word in pairwise(("", *words)):
        option, _, name = word.rpartition("=")
        if name.endswith(CONFIGS + SOURCES) or name.startswith("@"):  # argparse's @args.txt
            option = (option or before * before.startswith("-")).lower()
            is_config = "conf" in option or "cfg" in option or name.endswith(SOURCES)
            yield name.removeprefix("@"), is_config


def _offer_marks(paths: list[str]) -> None:
    """Any job that writes one of these files sets the time of its mark."""
    for path in paths[:_MOST_SHARED_MARKS]:
        if not (file := home() / "written" / mark(path)).exists():
            make_private(file.parent)
            file.touch()
            os.utime(file, (0, 0))


def _out_of_reach(code: Code) -> Iterator[Finding]:
    if flags := sorted(set(code.command.python_flags) & set("EIS")):
        message = f"Under `python -{flags[0]}` the code cannot be frozen: later edits will run."
        yield Finding("not-frozen", "warning", message, f"Leave out -{flags[0]}.")


def _write(archive: Archive, files: dict[str, bool], root: str) -> list[Finding]:
    started = time.time_ns()
    folders: dict[str, dict[str, Entry | None]] = {}
    findings = []
    for path, is_firm in files.items():
        folder, name = os.path.split(path)
        if looks_secret(path) or not (found := _read(path, is_firm)):
            continue
        status, content = found
        shown = path.removeprefix(f"{root}/")
        if obstacle := _obstacle(name, content):
            message = f"This {obstacle}, so it is not frozen: the job will read it as it is then."
            findings.append(Finding("not-frozen", "warning", message, file=shown))
        member = shown if shown != path else f".outside{path}"
        start = -1 if obstacle else archive.add(member, content)
        is_settled = obstacle or started - status.st_ctime_ns > _SETTLED
        entry = start, len(content), stamp(status) if is_settled else (), is_firm
        folders.setdefault(folder, {})[name] = entry
        while is_firm and folder.startswith(f"{root}/"):
            folder, name = os.path.split(folder)
            if name in folders.setdefault(folder, {}):
                break
            folders[folder][name] = None
        if archive.size > LARGEST_ARCHIVE:
            raise too_large(f"{root} holds over {format_size(LARGEST_ARCHIVE)} of code")
    endings = {os.path.splitext(name)[1] or name for name in map(os.path.basename, files)}
    index = {
        "root": root,
        "time": started,
        "endings": tuple(endings.union(CONFIGS)),
        "shared_marks": str(home() / "written"),
        "folders": {folder: marshal.dumps(names, 4) for folder, names in folders.items()},
    }
    archive.finish(index)
    return findings[:10]


def _read(path: str, is_firm: bool) -> tuple[os.stat_result, bytes] | None:
    """None for what is missing, no plain file, or so large that it is probably data."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(file)
        is_data = not is_firm and status.st_size > LARGEST_UNSURE_FILE
        if is_data or not stat.S_ISREG(status.st_mode):
            return None
        return status, os.read(file, min(status.st_size, LARGEST_FILE) + 1)
    finally:
        os.close(file)


def _obstacle(name: str, content: bytes) -> str | None:
    if len(content) > LARGEST_FILE:
        return f"is over {format_size(LARGEST_FILE)}"
    if name.endswith((".py", "pyproject.toml")):
        return None
    holds_secret = b"PRIVATE KEY-----" in content or has_secret_shape(content.decode("latin-1"))
    return "holds what looks like a token or password" if holds_secret else None
