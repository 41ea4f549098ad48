"""Added packages as a folder of their own, which can be appended to the packed file in a moment."""

from __future__ import annotations

import re
from collections.abc import Container
from pathlib import Path

_FIND_LAYERS = '''\
"""Put packages that were added later, in layer-*/, before the others."""
import os, site, sys
here = os.path.dirname(__file__)
for name in sorted(os.listdir(sys.prefix), reverse=True):
    if name.startswith("layer-"):
        folder = os.path.join(sys.prefix, name, os.path.relpath(here, sys.prefix))
        sys.path.insert(sys.path.index(here), folder)
        site.addsitedir(folder)
'''
_VENV_FILES = ("pyvenv.cfg", "lib64", ".gitignore", ".lock", "CACHEDIR.TAG")


def accept_layers(site: Path) -> None:
    (site / "_alight_layers.py").write_text(_FIND_LAYERS)
    (site / "alight_layers.pth").write_text("import _alight_layers\n")


def top_level_names(site: Path) -> set[str]:
    stems = (path.name.partition(".")[0] for path in site.iterdir() if path.suffix != ".pth")
    return {stem for stem in stems if stem.isidentifier() and not stem.startswith("__")}


def make_layer(venv: Path, site: Path, taken: Container[str]) -> bool:
    """Strip `venv` to its packages. False if they would not work apart from the others."""
    for path in (*(venv / name for name in _VENV_FILES), *site.glob("_virtualenv.*")):
        path.unlink(missing_ok=True)
    for script in (venv / "bin").iterdir():
        if re.fullmatch(r"python[\d.t]*|(de)?activate.*|pydoc\.bat", script.name):
            script.unlink()
        elif (text := script.read_bytes()).startswith(b"#!/bin/sh\n'''exec'"):
            if b"/'python' " not in text:
                return False
            script.write_bytes(text.replace(b"/'python' ", b"/../../bin/python ", 1))
    # Data is looked for under sys.prefix, and NVIDIA's libraries beside whatever loads them.
    has_data = any(
        path.is_file() and "man" not in path.relative_to(venv).parts
        for folder in venv.iterdir()
        if folder.name not in ("bin", "lib")
        for path in (folder, *folder.rglob("*"))
    )
    return not has_data and not any(x in taken or x == "nvidia" for x in top_level_names(site))
