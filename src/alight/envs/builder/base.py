"""The packages that a module, an image or conda already provides, and how they are kept."""

from __future__ import annotations

import os
import re
import sys
import zipfile
from collections.abc import Iterable, Mapping
from email.parser import HeaderParser
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .order import canonical

# Built for the site's GPUs, network or MPI: a release from an index would not do in their place.
TUNED = frozenset(
    "apex deepspeed flash-attn horovod intel-extension-for-pytorch jaxlib mpi4py oneccl-bind-pt "  # noqa: SIM905
    "pytorch-triton pytorch-triton-rocm pytorch-triton-xpu tensorflow tensorflow-rocm torch "
    "torchaudio torchvision transformer-engine triton triton-rocm triton-xpu vllm xformers".split()
)
_VERSION = (
    r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[A-Za-z0-9]+(\.[A-Za-z0-9]+)*)?"
)
_LINK = """\
\"""Put the base's packages after the environment's own, even if PYTHONPATH names them.\"""
import site, sys
for folder in {folders!r}:
    while folder in sys.path:
        sys.path.remove(folder)
    site.addsitedir(folder)
"""
_LAUNCHER = """\
#!/bin/sh
'''exec' "$(dirname -- "$0")/python" "$0" "$@"
' '''
import sys
from {module} import {top}
if __name__ == "__main__":
    sys.exit({function}())
"""


class Package(NamedTuple):
    version: str
    requires: list[str]
    scripts: dict[str, str]


def base_folders(project: str) -> list[str]:
    """Where this Python finds packages. What the user's PYTHONPATH adds in the project is not."""
    return [
        folder
        for folder in dict.fromkeys(sys.path)
        if os.path.isabs(folder)
        and os.path.isdir(folder)
        and (folder.startswith(sys.prefix) or not f"{folder}/".startswith(f"{project}/"))
        and (folder.endswith("-packages") or any(Path(folder).glob("*.*-info")))
    ]


def survey(folders: list[str]) -> dict[str, Package]:
    packages: dict[str, Package] = {}
    for found in metadata.distributions(path=folders):
        text = found.read_text("METADATA") or found.read_text("PKG-INFO") or found.read_text("")
        about = HeaderParser().parsestr(text or "")
        version = re.match(_VERSION, about.get("Version", ""))
        if version and "Name" in about:
            scripts = {e.name: e.value for e in found.entry_points if e.group == "console_scripts"}
            package = Package(version[0], found.requires or [], scripts)
            packages.setdefault(canonical(about["Name"]), package)
    return packages


def irreplaceable(base: Mapping[str, Package]) -> dict[str, str]:
    """Versions that may not be overlaid. Others are, if the project needs another version."""
    return {
        name: package.version
        for name, package in base.items()
        if name in TUNED or re.search(r"\+.*(rocm|cu\d|xpu|nv\d|pt\d|torch)", package.version)
    }


def write_stand_ins(base: Mapping[str, Package], folder: Path) -> Path:
    """uv cannot see inherited packages, so each gets an empty wheel with its metadata."""
    fixed = irreplaceable(base)
    folder.mkdir(exist_ok=True)
    for name, package in base.items():
        # The base works as it is, whatever its metadata says it lacks.
        requires = [
            line
            for line in package.requires
            if ("extra" in line or canonical(line) in base) and canonical(line) not in fixed
            if "@" not in line and not re.search(r"[<>]=?\s*[\d.]+\*", line)
        ]
        extras = sorted(set(re.findall(r"extra\s*==\s*['\"]([\w.-]+)", " ".join(requires))))
        about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
        about += [f"Provides-Extra: {extra}" for extra in extras]
        about += [f"Requires-Dist: {line}" for line in requires]
        stem = f"{name.replace('-', '_')}-{package.version}"
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(about) + "\n")
    return folder


def link(venv: Path, site: Path, folders: list[str], packages: Iterable[Package]) -> None:
    """Show the base inside `venv`. Unlike --system-site-packages, it works if the base is a venv.

    The base's own commands, such as torchrun, would start a Python that cannot see the venv.
    """
    (site / "_alight_base.py").write_text(_LINK.format(folders=folders), encoding="utf-8")
    (site / "zz_alight_base.pth").write_text("import _alight_base\n")
    for package in packages:
        for name, target in package.scripts.items():
            parts = re.match(r"([\w.]+)\s*:\s*((\w+)[\w.]*)", target)
            script = venv / "bin" / os.path.basename(name)
            if parts and not os.path.lexists(script):
                script.write_text(
                    _LAUNCHER.format(module=parts[1], function=parts[2], top=parts[3])
                )
                script.chmod(0o755)
