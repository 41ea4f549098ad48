"""The recipes beside this file. Each folder's README.md is its entry in the catalog."""

from contextlib import ExitStack
from pathlib import Path

import msgspec


class Recipe(msgspec.Struct, frozen=True):
    folder: Path
    summary: str
    first_command: str

    @property
    def files(self) -> list[Path]:
        # Installers leave a __pycache__ here.
        return sorted(path for path in self.folder.iterdir() if path.is_file())


def recipes() -> dict[str, Recipe]:
    """By name. A README opens with a title, a summary and the command to run first."""
    found = {}
    for readme in sorted(Path(__file__).parent.glob("*/README.md")):
        _, summary, command = readme.read_text(encoding="utf-8").split("\n\n")[:3]
        found[readme.parent.name] = Recipe(readme.parent, summary, command.strip())
    return found


def copy(recipe: Recipe, target: Path) -> None:
    """Write all of the recipe's files or, on any error, none. Never replaces a file."""
    with ExitStack() as undo:
        for folder in [*reversed(target.parents), target]:
            if not folder.is_dir():
                folder.mkdir()
                undo.callback(folder.rmdir)
        for source in recipe.files:
            with (target / source.name).open("xb") as file:
                undo.callback((target / source.name).unlink)
                file.write(source.read_bytes())
        undo.pop_all()
