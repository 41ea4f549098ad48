"""Turn a task's raw output into whole, labelled lines that can share one log."""

from __future__ import annotations

from .secrets import mask, secret_values

# Slurm forwards 1,024 bytes at a time, and other tasks' output can land between two such pieces.
# So longer lines are cut, each piece but the last ending in this invisible mark.
CONTINUES = b"\x1f"
_PIECE = 960

_LONGEST_LINE = 2**20
_UNFINISHED_AFTER = 1.0
_PROGRESS_EVERY = 5.0


class Labeller:
    """Feed it bytes and the time; it returns what is ready for the log."""

    def __init__(self, label: str) -> None:
        self._label = label.encode()
        self._secrets = secret_values()
        self._held = b""
        self._held_since = 0.0
        self._shown_early = False

    def feed(self, chunk: bytes, now: float) -> bytes:
        if chunk and self._shown_early:
            self._shown_early = False
            chunk = chunk[1:] if chunk.startswith(b"\n") else chunk
        whole, newline, rest = (self._held + chunk).rpartition(b"\n")
        if newline or not self._held:
            self._held_since = now
        self._held = rest
        patience = _PROGRESS_EVERY if b"\r" in rest else _UNFINISHED_AFTER
        # Cutting while output still flows could split a word, or a secret so that it is not masked.
        is_overdue = now - self._held_since >= patience and (not chunk or b"\r" in chunk)
        ready = self._format(whole) if newline else b""
        return ready + (self.flush() if is_overdue or len(rest) > _LONGEST_LINE else b"")

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        self._shown_early = self._shown_early or bool(held)
        return self._format(held) if held.strip(b"\r") else b""

    def _format(self, text: bytes) -> bytes:
        masked = mask(text.decode(errors="surrogateescape"), self._secrets)
        lines = masked.encode(errors="surrogateescape").split(b"\n")
        if b"\r" in text:  # of a redrawn line, only the last drawing is worth keeping
            lines = [line.rstrip(b"\r").rpartition(b"\r")[2] for line in lines]
        if self._label and max(map(len, lines)) > _PIECE:
            lines = [piece for line in lines for piece in _cut(line)]
        return self._label + (b"\n" + self._label).join(lines) + b"\n"


def _cut(line: bytes) -> list[bytes]:
    *starts, last = [line[i : i + _PIECE] for i in range(0, len(line), _PIECE)] or [b""]
    return [*(piece + CONTINUES for piece in starts), last]
