"""Messages and questions for the person at the terminal. They go to stderr; results do not."""

import re
import sys
from collections.abc import Iterable

from alight.errors import AlightError, Finding
from alight.node.secrets import mask


def printable(text: str, secrets: list[str] | None = None) -> str:
    """`text` without secrets, and with control characters shown instead of obeyed."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
    shown = re.sub(controls, lambda found: repr(found[0])[1:-1], mask(text, secrets))
    return shown.encode(errors="backslashreplace").decode()


def one_line(text: str, secrets: list[str] | None = None) -> str:
    """Like `printable`, for a table cell or the middle of a sentence."""
    return printable(text, secrets).replace("\n", "\\n").replace("\t", "\\t")


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def say_findings(findings: Iterable[Finding]) -> None:
    for found in findings:
        place = "".join(f"{part}:" for part in (found.file, found.line) if part)
        say(f"{place} {found.severity}: {found.message}".lstrip())
        if found.fix:
            say(f"  {found.fix}")


def confirm(question: str, *, yes: bool) -> None:
    """Return only if the user agrees, now or beforehand with `--yes`."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise AlightError(question, "There is no terminal to ask on. Add --yes to agree.")
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise AlightError("Stopped: nothing was done.")
