"""Gather packages for a Python on some other machine, into a plain folder."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from alight.envs.uv import run_uv


def wheel_platform(machine: str, libc: str) -> str:
    """uv's name for the wheels that suit a Linux machine; `libc` holds its glibc version."""
    glibc = tuple(map(int, re.findall(r"\d+", libc)))
    return f"{machine}-manylinux_2_{28 if glibc >= (2, 28) else 17}"


def install_into(folder: Path, requirements: Sequence[str], *, python: str, platform: str) -> None:
    target = ("--target", str(folder), "--python-version", python, "--python-platform", platform)
    options = ("--python", sys.executable, "--only-binary", ":all:", "--link-mode", "copy")
    # From inside the folder, so that no project's uv settings apply.
    run_uv(["pip", "install", "--quiet", *target, *options, *requirements], cwd=folder)
