"""Read the files that list a project's packages."""

from pathlib import Path
from typing import Any

from alight.errors import UsageError


def read_pyproject(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.", "Correct that line.") from None
