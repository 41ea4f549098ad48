"""Ready-made virtual environments that any user and any lab node can read, built once."""

import hashlib
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from tests.support.lab import REPOSITORY

SHELF = Path("/opt" if os.geteuid() == 0 else tempfile.gettempdir()) / "alight-tests"
# Root's own Python may be in a folder that the lab user cannot enter.
PYTHON = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable

TORCH = ("torch>=2.4,<2.14", "numpy")
ML = (*TORCH, "sentence-transformers", "accelerate", "datasets", "lightning", "nltk", "hydra-core")
ML += ("beautifulsoup4", "matplotlib", "rapidfuzz", "gensim")


def stack(*requirements):
    """The path of a venv that holds `requirements`. Prefer TORCH or ML: each stack costs time."""
    name = hashlib.sha256(" ".join(sorted(requirements)).encode()).hexdigest()[:12]
    venv = SHELF / "stacks" / name
    venv.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{venv}.lock"):
        if not (venv / "ready").exists():
            _uv("venv", "--clear", "--python", PYTHON, venv)
            links = [f"--find-links={x}" for x in os.environ.get("PIP_FIND_LINKS", "").split()]
            if requirements:
                _uv("pip", "install", "--compile-bytecode", "-p", venv, *links, *requirements)
            (venv / "ready").write_text("\n".join(requirements))
    return venv


def tool_stack():
    """alight's own dependencies, at their locked versions."""
    needed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (REPOSITORY / "requirements.lock").read_text().splitlines()
    pins = {line.split("==")[0]: line for line in lines}
    return stack(*(pins[requirement.split(">")[0]] for requirement in needed))


def _uv(*words):
    subprocess.run([find_uv_bin(), "--quiet", *map(str, words)], check=True, cwd="/")
