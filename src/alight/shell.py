"""Write text into bash so that it stays text."""

import os
import re
import shlex
from collections.abc import Iterable

from msgspec import Struct


def quote(word: str) -> str:
    """One bash word, always on one line: sbatch refuses scripts that hold a CRLF."""
    if word.isprintable():
        return shlex.quote(word)
    escapes = {
        ord(char): "".join(f"\\x{byte:02x}" for byte in os.fsencode(char))
        for char in set(word)
        if char in "'\\" or not char.isprintable()
    }
    return f"$'{word.translate(escapes)}'"


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def quote_expanding(text: str) -> str:
    """One bash word in which `$NAME` and `${NAME}`, and nothing else, are expanded."""
    pieces = re.split(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", text)
    if not text.isprintable() or len(pieces) == 1:
        return "".join(f'"{p}"' if i % 2 else quote(p) for i, p in enumerate(pieces) if p) or "''"
    escaped = (p if i % 2 else re.sub(r'[\\"$`]', r"\\\g<0>", p) for i, p in enumerate(pieces))
    return f'"{"".join(escaped)}"'


def comment(text: str) -> str:
    return "# " + " ".join(text.split())


class Variable(Struct, frozen=True):
    """An environment variable for the job, with the reason that the script gives for it."""

    name: str
    value: str
    reason: str = ""
    expand: bool = False
    """`$NAME` and `${NAME}` in the value are expanded when the job starts."""
    force: bool = False
    """It replaces a value that the user exported. Otherwise the user's value wins."""

    def export(self) -> str:
        value = quote_expanding(self.value) if self.expand else quote(self.value)
        return f"export {self.name}={value if self.force else f'${{{self.name}-{value}}}'}"
