"""What one Python file imports and uses, in a form small enough to cache."""

from msgspec import Struct

Constant = str | int | float | bool | list[int] | None

# The owner of the code under `if __name__ == "__main__"`.
MAIN = "__main__"


class Import(Struct, frozen=True, array_like=True):
    module: str
    """Begins with dots if it is relative."""
    names: tuple[str, ...]
    line: int
    is_certain: bool
    """It runs whenever the file is imported."""


class Use(Struct, frozen=True, array_like=True):
    """A mention of something imported, under its full name: `torch.distributed.barrier`.

    Reading the environment variable RANK is `$RANK`, picking work by its value is `$RANK[]`,
    joining a group only if it is set is `$RANK?`, and setting it is `$RANK=`, with the keyword
    `value`.
    """

    name: str
    line: int
    owner: str = ""
    """The top-level function or class that holds it."""
    is_conditional: bool = False
    keywords: dict[str, Constant] = {}
    """Of a call. None stands for whatever is not a literal; `**` is a keyword too."""
    is_call: bool = False


class Problem(Struct, frozen=True, array_like=True):
    message: str
    line: int


class Outline(Struct, frozen=True, array_like=True):
    imports: tuple[Import, ...] = ()
    uses: tuple[Use, ...] = ()
    unused: tuple[Use, ...] = ()
    """Imported and never mentioned again."""
    mentions: dict[str, list[str]] = {}
    """For each owner, the file's other functions and classes that it names."""
    path_hints: tuple[str, ...] = ()
    """The pieces of text in what it adds to `sys.path`."""
    error: Problem | None = None
    newer_syntax: Problem | None = None
