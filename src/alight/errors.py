"""What can go wrong, in the form that users read: a cause and a fix."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]


class Finding(Struct, frozen=True):
    """One thing that a check noticed. `error` means that the job certainly cannot work."""

    rule: str
    severity: Severity
    message: str
    fix: str = ""
    file: str | None = None
    line: int | None = None


class AlightError(Exception):
    """A failure that the user can act on. The CLI prints it without a traceback."""

    exit_status = 1

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(f"{message}\n{fix}".rstrip())
        self.message = message
        self.fix = fix


class UsageError(AlightError):
    """An option, setting or argument that makes no sense."""

    exit_status = 2


class Refusal(AlightError):
    """A request that could never work, found before anything was submitted."""

    def __init__(self, *findings: Finding) -> None:
        first = next((found for found in findings if found.severity == "error"), findings[0])
        super().__init__(first.message, first.fix)
        self.findings = findings


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or "" if none is near."""
    import difflib

    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""
