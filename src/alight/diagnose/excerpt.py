"""Reduce a log of any size to the part worth reading, in one pass and little memory."""

from collections import deque
from collections.abc import Iterator
from itertools import filterfalse
from string import ascii_letters, ascii_lowercase, ascii_uppercase
from typing import BinaryIO

BLOCK = 1 << 18
TAIL_BLOCKS = 2
PASSAGE_BUDGET = 1 << 19
SHAPE_BUDGET = 1 << 23
CONTEXT_LINES = 40
HITS_PER_WORD = 8

# A line's shape is its letters in lower case, so that the many lines which differ only in
# step, time or rank count as one.
_FOLD = bytes.maketrans(f"{ascii_uppercase}\r".encode(), f"{ascii_lowercase}\n".encode())
_NOT_LETTERS = bytes(set(range(256)) - set(f"{ascii_letters}\r\n".encode()))
_TROUBLE = b"""error fail fatal exception warn kill fault abort alight memory timeout
    cannot notfound nosuch""".split()


def read_excerpt(log: BinaryIO) -> str:
    """The log's start and end in full, and between them each new kind of trouble in context."""
    blocks = _blocks(log)
    head = next(blocks, b"")
    tail: deque[bytes] = deque()
    earliest, latest = bytearray(), bytearray()
    seen: set[bytes] = set()
    seen_size = 0
    for block in blocks:
        tail.append(block)
        if len(tail) <= TAIL_BLOCKS:
            continue
        block = tail.popleft()
        shapes = block.translate(_FOLD, _NOT_LETTERS).split(b"\n")
        if seen.issuperset(shapes):
            continue
        new = dict.fromkeys(filterfalse(seen.__contains__, shapes))
        letters = b"\n".join(new)
        seen_size += len(letters) + 100 * len(new)
        if seen_size > SHAPE_BUDGET:
            seen, seen_size = set(), 0
        seen.update(new)
        if troubled := set(_troubled(letters)):
            kept = earliest if len(earliest) < PASSAGE_BUDGET else latest
            kept += _passages(block, sorted(map(shapes.index, troubled)))
            del latest[:-PASSAGE_BUDGET]
    return b"".join([head, earliest, latest, *tail]).decode("utf-8-sig", errors="replace")


def _blocks(log: BinaryIO) -> Iterator[bytes]:
    """Blocks end with a line, unless that line is enormous."""
    while block := log.read(BLOCK):
        yield block + log.readline(4096)


def _troubled(shapes: bytes) -> Iterator[bytes]:
    for word in _TROUBLE:
        end = 0
        for _ in range(HITS_PER_WORD):
            if (found := shapes.find(word, end)) < 0:
                break
            end = shapes.find(b"\n", found) % (len(shapes) + 1)
            yield shapes[shapes.rfind(b"\n", 0, found) + 1 : end]


def _passages(block: bytes, numbers: list[int]) -> bytes:
    lines = block.replace(b"\r", b"\n").split(b"\n")
    kept: list[bytes] = []
    end = 0
    for number in numbers:
        start, end = max(end, number - CONTEXT_LINES), number + CONTEXT_LINES
        kept += lines[start:end]
    return b"\n".join([*kept, b""])
