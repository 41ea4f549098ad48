"""Environments that the user made: find one, and read what it holds without running it."""

import os
import sys
from pathlib import Path

from alight.errors import UsageError, did_you_mean


def activated() -> str | None:
    """The activated venv or conda environment; with both, the one whose Python comes first."""
    prefixes = {os.environ.get(name, "").rstrip("/") for name in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    first_on_path = (os.path.dirname(folder.rstrip("/")) for folder in os.get_exec_path())
    candidates = (*(prefix for prefix in first_on_path if prefix in prefixes), *sorted(prefixes))
    return next((prefix for prefix in candidates if prefix and _is_prefix(Path(prefix))), None)


def python_on_path() -> str:
    """The environment of the Python that `python3` starts, or that program if it has none."""
    on_path = (f"{folder}/python3" for folder in os.get_exec_path() if folder.startswith("/"))
    program = Path(next((path for path in on_path if os.access(path, os.X_OK)), sys.executable))
    return str(program.parent.parent if _is_prefix(program.parent.parent) else program)


def named_environment(name: str) -> str:
    """The prefix that `--env` means: a folder, its python or activate, or a conda name."""
    path = Path(name)
    if path.is_absolute():
        prefix = path.parent.parent if path.parent.name == "bin" else path
        if _is_prefix(prefix):
            return str(prefix)
        if path.is_file() and path.name.startswith("python") and os.access(path, os.X_OK):
            return name
    known = _conda_environments()
    if name in known:
        return known[name]
    problem = "it is no venv or conda environment" if path.exists() else "it does not exist"
    raise UsageError(
        f"The environment {name} cannot be used: {problem}.",
        did_you_mean(name, known)
        or "Give the folder that holds bin/python, or leave out --env to have one built.",
    )


def _is_prefix(folder: Path) -> bool:
    """A venv's link to its Python may dangle here: it can point into an image."""
    marked = (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
    return marked and os.path.lexists(folder / "bin/python")


def _conda_environments() -> dict[str, str]:
    registry = Path.home() / ".conda/environments.txt"
    lines = os.fsdecode(registry.read_bytes()).splitlines() if registry.is_file() else []
    return {Path(line).name: line for line in lines if _is_prefix(Path(line))}


def site_packages(existing: str) -> Path | None:
    """Where it keeps its packages, if that can be told from its folders."""
    try:
        names = os.listdir(f"{existing}/lib")
    except OSError:
        return None
    # Conda has a link python3.1 beside python3.11.
    newest = max((name for name in names if name.startswith("python3.")), key=len, default=None)
    return Path(existing, "lib", newest, "site-packages") if newest else None
