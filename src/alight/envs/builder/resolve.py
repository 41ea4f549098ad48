"""Choose a version of every package, keeping what the base has."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from .base import Package, irreplaceable, write_stand_ins
from .installer import call_uv
from .order import BuildError, Order, canonical, is_pin
from .pip_config import has_own_index, local_path

INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--no-index")


class Resolution(NamedTuple):
    added: list[str]
    """Lines of a requirements file."""
    kept: list[str]
    """Pins that the base satisfies."""
    backend: str


def listed(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def request(order: Order, work: Path, backend: str) -> list[object]:
    """What resolving and installing must both be told."""
    words: list[object] = [f"--torch-backend={backend}"] if backend else []
    if order.overrides:
        words += ["--overrides", listed(work / "overrides.txt", order.overrides)]
    if order.wheels:
        words += ["--offline", "--no-index", "--find-links", Path(order.wheels).as_uri()]
    if any(line.startswith("--extra-index-url") for line in order.lines):
        words += ["--index-strategy=unsafe-best-match"]
    return words


def resolve(
    order: Order, base: Mapping[str, Package], options: Mapping[str, str], work: Path
) -> Resolution:
    fixed = irreplaceable(base)
    if not (order.lines or order.files):
        return Resolution([], [], "")
    for line in (*order.lines, *order.overrides):
        if canonical(line) in fixed and "@" in line:
            raise _conflict(f"The project asks for {line}.", [canonical(line)], fixed)

    inherited = [f"{name}=={package.version}" for name, package in base.items()]
    constraints = [
        *order.constraints,
        *(f"-c {local_path(place) or place}" for place in options.get("constraint", "").split()),
        *([f"{name}=={version}" for name, version in fixed.items()] or order.locked),
    ]
    preferred = {canonical(pin): pin for pin in (*order.preferred, *order.locked, *inherited)}
    words: list[object] = ["pip", "compile", "--no-header", "--no-annotate", "--quiet"]
    # In a file, links add to pip's; as an option they would replace them.
    stand_ins = [f"--find-links {write_stand_ins(base, work / 'base').as_uri()}"] if base else []
    words += [listed(work / "requirements.in", [*order.lines, *stand_ins]), *order.files]
    words += ["--constraints", listed(work / "constraints.txt", constraints)]
    words += ["--excludes", listed(work / "excludes.txt", order.excludes)]
    words += ["--python", sys.executable, "--output-file", work / "pins.txt"]
    if order.arch:
        words += ["--python-version", order.python]
        if order.arch in ("x86_64", "aarch64"):  # uv knows no others; pip then picks the files
            words += ["--python-platform", f"{order.arch}-manylinux_2_28"]

    errors: list[BuildError] = []
    for backend in _backends(order, options, fixed):
        if backend and errors and "Failed to fetch" in errors[-1].args[0]:
            continue  # PyTorch's other indexes are on the same host
        listed(work / "pins.txt", preferred.values())
        try:
            call_uv(order.uv, [*words, *request(order, work, backend)], options, cwd=order.project)
        except BuildError as error:
            errors.append(error)
            if "torch" in error.args[0]:
                continue
            break
        lines = (work / "pins.txt").read_text(encoding="utf-8").splitlines()
        kept = [line for line in lines if is_pin(line) and _is_inherited(line, base)]
        added = [line for line in lines if line not in kept and line[:1] not in ("#", "")]
        return Resolution(added, kept, backend)

    cause = errors[-1].args[0]
    words_in_cause = {canonical(word) for word in cause.split()}
    if "No solution" in cause and words_in_cause & fixed.keys():
        raise _conflict(cause, sorted(words_in_cause & fixed.keys()), fixed)
    if "No solution" in cause and order.locked and not fixed:
        raise BuildError(cause, "uv.lock may be out of date: run `uv lock`.")
    raise errors[-1]


def _is_inherited(pin: str, base: Mapping[str, Package]) -> bool:
    def public(version: str) -> str:  # an index may add a label of its own, or a zero
        return re.sub(r"(\.0)+$", "", version.partition("+")[0])

    have = base.get(canonical(pin))
    return have is not None and public(have.version) == public(pin.partition("==")[2])


def _backends(order: Order, options: Mapping[str, str], fixed: Mapping[str, str]) -> Iterable[str]:
    own_index = has_own_index(options) or any(x.startswith(INDEX_OPTIONS) for x in order.lines)
    return [""] if own_index or order.wheels or "torch" in fixed else order.backends


def _conflict(cause: str, names: list[str], fixed: Mapping[str, str]) -> BuildError:
    have = " and ".join(f"{name} {fixed[name]}" for name in names)
    return BuildError(
        f"The base provides {have}, built for this machine, and a requirement conflicts with it:\n"
        + cause,
        "Loosen that requirement, choose another module or image, or overrule another "
        f'package\'s pin with the setting overrides = ["{names[0]}"].',
    )
