"""The steps of a build that run in the base's Python. shell/build.sh calls them in turn."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

from . import base as bases
from .download import download
from .install import compile_bytecode, install, install_project, site_packages
from .installer import NO_ROOM, call_uv
from .order import FORMAT, BuildError, Order, canonical, is_pin, without_credentials
from .pip_config import read_options
from .resolve import Resolution, listed, resolve

_LIST_MODULES = """\
import os, sys
names = {n for p in sys.path if p and os.path.isdir(p) for n in os.listdir(p)}
print(*{n.partition(".")[0] for n in names if n.partition(".")[0].isidentifier()})
"""


class Build:
    """`layer` names the base ("module", "image" or "conda"), or is "" for a plain Python."""

    def __init__(self, orders: str, work: str, prefix: str, layer: str) -> None:
        self.orders, self.work, self.prefix = Path(orders), Path(work), Path(prefix)
        self.layer = layer
        self.order = Order.read(self.orders)
        self.options = {} if self.order.wheels else read_options()
        self.folders = bases.base_folders(self.order.project) if layer else []
        self.base = bases.survey(self.folders)

    def resolve(self) -> None:
        """Leaves the files `name` and, if an environment is worth starting from, `seed`."""
        resolved = self._resolve()
        (self.work / "resolved.json").write_text(json.dumps(resolved))
        name = _digest(self._base_name(), self.order.local_mark, resolved.added)
        listed(self.work / "name", [self.order.name or name])
        previous = Path(self.order.previous, "manifest.json")
        if self.order.previous and self.layer != "conda" and previous.is_file():
            old = json.loads(previous.read_text())
            shared = set(old["added"]) & set(resolved.added)
            if old["base"] == self._base_name() and len(shared) * 2 > len(old["added"]):
                listed(self.work / "seed", [self.order.previous])

    def download(self) -> None:
        wheels = self.orders / "wheels"
        download(self.order, self._resolve(), self.options, self.work, wheels).write(self.orders)

    def install(self) -> None:
        order, prefix = self.order, self.prefix
        resolved = Resolution(*json.loads((self.work / "resolved.json").read_text()))
        if not prefix.exists():
            venv = ["venv", "--no-project", "--relocatable", "--python", sys.executable, prefix]
            call_uv(order.uv, venv, self.options)
        site = site_packages(prefix)
        if resolved.added:
            _say(f"Installing {len(resolved.added)} packages")
            install(order, resolved, self.options, self.work, prefix)
        warnings = []
        try:
            if order.editable:
                install_project(order, self.options, self.work, prefix)
        except BuildError as error:  # many projects are only ever run from their own folder
            warnings.append(f"The project itself could not be installed:\n{error.args[0]}")
        listed(site / "alight_paths.pth", order.paths)
        if self.layer in ("module", "image"):
            bases.link(prefix, site, self.folders, self.base.values())
        compile_bytecode(site)
        self._describe(resolved, site, warnings)

    def _resolve(self) -> Resolution:
        wanted, found = self.order.python, platform.python_version()
        if wanted and not self.order.arch and not f"{found}.".startswith(f"{wanted}."):
            raise BuildError(
                f"Python {wanted} was asked for, but the {self.layer or 'system'} has {found}.",
                "Remove the setting 'python', or choose another module or image.",
            )
        return resolve(self.order, self.base, self.options, self.work)

    def _base_name(self) -> str:
        versions = {name: package.version for name, package in self.base.items()}
        sources = [
            self.options.get(name) for name in ("index-url", "extra-index-url", "find-links")
        ]
        python = "" if self.layer == "conda" else [sys.executable, self.folders]
        return _digest(
            self.order.base_mark, sys.version, platform.machine(), python, versions, sources
        )

    def _describe(self, resolved: Resolution, site: Path, warnings: list[str]) -> None:
        added = [without_credentials(line) for line in resolved.added]
        packages = {name: [package.version, self.layer] for name, package in self.base.items()}
        for name, package in bases.survey([str(site)]).items():
            if packages.get(name, [""])[0] != package.version:
                packages[name] = [package.version, "project"]
        torch = (Path(folder, "torch/version.py") for folder in (site, *self.folders))
        asking = [str(self.prefix / "bin/python"), "-I", "-c", _LIST_MODULES]
        module_files = os.environ.get("_LMFILES_", "").split(":") if self.layer == "module" else []
        manifest = {
            "format": FORMAT,
            "python": platform.python_version(),
            "base": self._base_name(),
            "added": added,
            "packages": packages,
            "modules": os.fsdecode(subprocess.check_output(asking)).split(),
            "torch": next((path.read_text() for path in torch if path.is_file()), ""),
            "loaded": os.environ.get("LOADEDMODULES", "").split(":"),
            "rests_on": [sys.executable, *self.folders, *filter(None, module_files)]
            if self.layer in ("", "module")
            else [],
            "warnings": [*warnings, *self._unlocked(packages)],
        }
        (self.work / "manifest.json").write_text(json.dumps(manifest))
        lock = [f"# Python {platform.python_version()} on {platform.machine()}", *added]
        lock += [f"# From the {self.layer}: {pin}" for pin in resolved.kept]
        for record in sorted(self.prefix.glob("conda-meta/*.json")):
            lock.append(f"# Conda package: {record.stem}")
        listed(self.work / "lock.txt", lock)

    def _unlocked(self, packages: dict[str, list[str]]) -> list[str]:
        changed = [
            f"{canonical(pin)} {have[0]}"
            for pin in filter(is_pin, self.order.locked)
            for have in [packages.get(canonical(pin))]
            if have and have[0].partition("+")[0] != pin.split("==")[1].split()[0].partition("+")[0]
        ]
        return [f"To keep the base, these differ from uv.lock: {', '.join(changed)}."] * bool(
            changed
        )


def _digest(*parts: object) -> str:
    text = without_credentials(json.dumps([FORMAT, parts], sort_keys=True))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main(step: str, *arguments: str) -> None:
    """A failure goes to standard output, with its fix on the last line."""
    try:
        getattr(Build(*arguments), step)()
    except BuildError as error:
        print(*error.args, sep="\n")
        sys.exit(1)
    except OSError as error:
        print(error, NO_ROOM, sep="\n")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
