"""Put the resolved packages into a folder, complete and compiled."""

from __future__ import annotations

import csv
import gc
import multiprocessing
import os
import py_compile
import warnings
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from importlib.util import cache_from_source, source_hash
from pathlib import Path

from .installer import call_uv
from .order import Order, canonical, is_pin
from .resolve import Resolution, listed, request

MOST_WORKERS = 8  # a login node is shared
_PIP_STAND_IN = """\
#!/bin/sh
case $1 in list | freeze) exec "${0%/*}/python" -I -c 'from importlib import metadata
pins = (x.metadata["Name"] + "==" + x.version for x in metadata.distributions())
print(*sorted(pins), sep="\\n")'
esac
echo "alight: pip cannot change this environment. Add the package to the requirements." >&2
exit 1
"""


def install(
    order: Order, resolved: Resolution, options: Mapping[str, str], work: Path, prefix: Path
) -> None:
    """The original request is repeated, so that its indexes, sources and hashes apply."""
    pins = [line for line in resolved.added if is_pin(line)]
    words: list[object] = ["pip", "install", "--python", prefix / "bin/python"]
    words += ["-r", listed(work / "requirements.in", [*order.lines, *pins])]
    words += [word for file in order.files for word in ("-r", file)]
    words += ["--constraints", listed(work / "constraints.txt", pins)]
    words += ["--excludes", listed(work / "excludes.txt", map(canonical, resolved.kept))]
    words += request(order, work, resolved.backend)
    if (prefix / "pyvenv.cfg").exists():
        words += ["--exact"]
    # An earlier environment that this one starts from may hold a local package's old code.
    local = [canonical(line) for line in resolved.added if " @ file:" in line]
    for _ in range(2):
        again = [f"--reinstall-package={name}" for name in local]
        call_uv(order.uv, [*words, *again], options, cwd=order.project, progress=True)
        local = incomplete(site_packages(prefix), {canonical(pin) for pin in resolved.added})
        if not local:
            return


def install_project(order: Order, options: Mapping[str, str], work: Path, prefix: Path) -> None:
    words: list[object] = ["pip", "install", "--python", prefix / "bin/python", "--no-deps"]
    words += ["--editable", ".", *request(order._replace(overrides=()), work, "")]
    call_uv(order.uv, words, options, cwd=order.editable)


def cover_pip(prefix: Path) -> None:
    """Otherwise `pip` would be the next one on PATH, and would list or change another Python."""
    for program in (prefix / "bin/pip", prefix / "bin/pip3"):
        if not os.path.lexists(program):
            program.write_text(_PIP_STAND_IN)
            program.chmod(0o755)


def site_packages(prefix: Path) -> Path:
    return max(prefix.glob("lib/python3*/site-packages"), key=lambda path: len(str(path)))


def incomplete(site: Path, names: set[str]) -> list[str]:
    """Packages that lack files: uv's cache was purged in part, or a removed package shared them."""

    def lacks_files(record: Path) -> bool:
        rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
        return not all(os.path.lexists(f"{site}/{row[0]}") for row in rows if row and row[1])

    records = {canonical(r.parent.name.partition("-")[0]): r for r in site.glob("*-info/RECORD")}
    return [name for name, record in records.items() if name in names and lacks_files(record)]


def compile_bytecode(site: Path) -> None:
    """Packages' own test suites, a sixth of the work, are left out: no job imports them."""
    sources = []
    for folder, folders, files in os.walk(site):
        folders[:] = [name for name in folders if name not in ("tests", "__pycache__")]
        sources += [f"{folder}/{name}" for name in files if name.endswith(".py")]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(min(cores or 1, MOST_WORKERS), fork, gc.disable) as workers:
        list(workers.map(_compile, sources, chunksize=32))


def _is_compiled(source: str) -> bool:
    """Bytecode from the seed may be of a file's earlier version. Conda's checks for itself."""
    try:
        with open(cache_from_source(source), "rb") as bytecode:
            header = bytecode.read(16)
        return header[4:5] == b"\0" or header[8:] == source_hash(Path(source).read_bytes())
    except OSError:
        return False


def _compile(source: str) -> None:
    if _is_compiled(source) or not os.path.isfile(source):
        return
    Path(cache_from_source(source)).unlink(missing_ok=True)
    warnings.simplefilter("ignore")
    # Bytecode that does not depend on timestamps stays valid through packing and unpacking.
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    name = source.partition("/site-packages/")[2]
    py_compile.compile(source, dfile=name, invalidation_mode=mode, optimize=0, quiet=2)
