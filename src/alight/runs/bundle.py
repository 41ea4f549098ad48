"""node.zip: the node code, in the form in which it travels with a run."""

import contextlib
import os
import sys
from pathlib import Path

import alight.node
from alight.store import digest, home, write_atomically

_SOURCE = Path(alight.node.__file__).parent
# The package has another name in the job, so that it never hides an installed alight.
_ENTRIES = {
    "__main__.py": (
        "import importlib, sys\n"
        "sys.exit(importlib.import_module('alight_node.' + sys.argv[1]).main(sys.argv[2:]))\n"
    ),
    "sitecustomize.py": (
        "import os, sys\n"
        "if sys.version_info >= (3, 8):\n"
        "    from alight_node import startup\n"
        "    startup.start(os.path.dirname(__file__))\n"
    ),
    "fallback/alight/__init__.py": (
        "import sys, alight_node as node\nsys.modules['alight.node'] = node\n"
    ),
}


def node_archive() -> bytes:
    """Compiling takes longer than all the rest of a submission, so the result is kept."""
    sources = sorted(entry.path for entry in os.scandir(_SOURCE) if entry.name.endswith(".py"))
    stamps = (f"{path} {os.stat(path).st_mtime_ns}" for path in (*sources, __file__))
    kept = home() / "cache" / f"node-{digest(sys.version, *stamps)}.zip"
    with contextlib.suppress(FileNotFoundError):
        if (archive := kept.read_bytes())[-22:].startswith(b"PK\5\6"):  # a crash may cut it short
            return archive
    for outdated in kept.parent.glob("node-*.zip"):
        outdated.unlink(missing_ok=True)
    archive = _pack({f"alight_node/{Path(s).name}": Path(s).read_text("utf-8") for s in sources})
    write_atomically(kept, archive)
    return archive


def _pack(modules: dict[str, str]) -> bytes:
    import io
    import marshal
    import zipfile
    from importlib.util import MAGIC_NUMBER

    unchecked = MAGIC_NUMBER + b"\1\0\0\0" + bytes(8)  # PEP 552; other Pythons use the source
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in (_ENTRIES | modules).items():
            code = compile(source, f"<alight>/{name}", "exec", dont_inherit=True)
            archive.writestr(name, source)
            archive.writestr(f"{name}c", unchecked + marshal.dumps(code))
    return buffer.getvalue()
