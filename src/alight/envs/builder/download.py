"""Fetch everything beforehand, for a build job on a node that is offline."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

from .installer import call_uv
from .order import Order, canonical, is_pin
from .resolve import INDEX_OPTIONS, Resolution, listed


def download(
    order: Order, resolved: Resolution, options: Mapping[str, str], work: Path, wheels: Path
) -> Order:
    """Fill `wheels`, and return the order that needs nothing else. uv cannot download; pip can."""
    editable = [line for line in resolved.added if line.startswith("-e")]
    wanted = [line for line in resolved.added if line not in editable]
    indexes = [line for line in order.lines if line.startswith(INDEX_OPTIONS)]
    if resolved.backend and any("torch" in line for line in wanted):
        indexes += [f"--extra-index-url https://download.pytorch.org/whl/{resolved.backend}"]

    verb = ["wheel", "--wheel-dir"]
    if order.arch:
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29)), "linux"]
        platforms = [f"--platform={tag}_{order.arch}" for tag in tags]
        verb = ["download", f"--python-version={order.python}", *platforms, "--dest"]
    pip = ["tool", "run", "--quiet", "--python", sys.executable, "pip", *verb, wheels, "--quiet"]

    batches = (
        (["--no-deps"], wanted),
        (["--only-binary=:all:"], ["setuptools", "wheel", *order.build_requires]),
    )
    for flags, lines in batches:
        file = listed(work / "wanted.txt", [*indexes, *lines])
        call_uv(order.uv, [*pip, "--no-cache-dir", *flags, "-r", file], options, progress=True)

    plain = [line for line in order.lines if canonical(line) and "://" not in line]
    return order._replace(
        lines=[*(line.partition(" --")[0] for line in plain), *map(canonical, wanted), *editable],
        files=(),
        constraints=[line for line in order.constraints if "://" not in line],
        overrides=[canonical(line) if "://" in line else line for line in order.overrides],
        locked=(),
        preferred=[line for line in wanted if is_pin(line)],
        excludes=(),
        arch="",
        wheels=str(wheels),
    )
