"""Compare the stacks that a stalled job's ranks logged, to find the one that holds up the rest."""

import re
from collections import Counter

from msgspec import Struct

from alight.diagnose.lines import Line
from alight.diagnose.tracebacks import is_own_frame

_FRAME = re.compile(r"alight: stack of (rank|process) (\d{1,9}) on (\S+): (File .*)")
_COLLECTIVE = re.compile(r"torch/distributed/|torch/nn/parallel/|horovod/|multihost_utils")
_LAUNCHER = re.compile(r"torch/multiprocessing/spawn.py.* in join|in _worker_loop")


class Stack(Struct, frozen=True):
    name: str
    rank: int | None
    node: str
    frames: tuple[str, ...]

    @property
    def place(self) -> str:
        """The innermost frame of the user's own code."""
        return next(filter(is_own_frame, reversed(self.frames)), self.frames[-1])

    @property
    def in_collective(self) -> bool:
        return any(map(_COLLECTIVE.search, self.frames[-3:]))


def read_stacks(lines: list[Line]) -> list[Stack]:
    """The stacks of the last stall. Any other output between two dumps separates them."""
    frames: dict[tuple[str, str, str], list[str]] = {}
    woke: set[tuple[str, str, str]] = set()
    for line in lines:
        if match := _FRAME.match(line.text):
            who = match[1], match[2], match[3]
            if who in woke:
                frames, woke = {}, set()
            frames.setdefault(who, []).append(match[4])
        elif not line.text.startswith("alight: "):
            woke = set(frames)
    return [
        Stack(f"{kind} {number}", int(number) if kind == "rank" else None, node, tuple(stack))
        for (kind, number, node), stack in frames.items()
        if not any(map(_LAUNCHER.search, stack))
    ]


def odd_one(stacks: list[Stack]) -> Stack | None:
    """The rank that is not waiting for the others, or else is where the fewest are."""
    places = Counter(stack.place for stack in stacks)

    def oddness(stack: Stack) -> tuple[bool, int]:
        return not stack.in_collective, -places[stack.place]

    oddest = max(stacks, key=oddness, default=None)
    tied = oddest and len(stacks) > 1 and len(set(map(oddness, stacks))) == 1
    return None if tied else oddest


def describe(stacks: list[Stack]) -> tuple[str, ...]:
    """One line for each place where ranks are, the rarest first."""
    by_place: dict[str, list[str]] = {}
    for stack in sorted(stacks, key=lambda stack: stack.rank or 0):
        by_place.setdefault(stack.place, []).append(stack.name)
    return tuple(
        f"{', '.join(names[:4])}{f' and {len(names) - 4} more' if names[4:] else ''}: {place}"
        for place, names in sorted(by_place.items(), key=lambda item: len(item[1]))[:6]
    )
