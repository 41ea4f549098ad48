"""Durations in seconds and sizes in bytes, read and written as people and Slurm spell them."""

import math
import re

from alight.errors import UsageError

MINUTE, HOUR, DAY = 60, 3600, 86400
MIB, GIB = 2**20, 2**30

_SECONDS_IN = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_SPELT_TIME = r"(\d{1,12}(?:\.\d+)?) *(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) *"


def parse_time(text: str) -> int:
    """Read `90m`, `1h30m`, `2d`, or any of sbatch's forms, in which a bare number is minutes."""
    clean = text.strip().lower()
    if clock := re.fullmatch(r"(?:(\d{1,12})-)?(\d{1,12}(?::\d{1,12}){0,2})", clean):
        fields = [int(field) for field in clock[2].split(":")]
        scales = (HOUR, MINUTE, 1) if clock[1] or len(fields) == 3 else (MINUTE, 1)
        return int(clock[1] or 0) * DAY + sum(n * s for n, s in zip(fields, scales, strict=False))
    if re.fullmatch(f"(?:{_SPELT_TIME})+", clean):
        parts = re.findall(_SPELT_TIME, clean)
        return round(sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in parts))
    raise UsageError(f"{text!r} is not a length of time.", "Write it as 90m, 6h, 2d or 1-12:00:00.")


def format_time(seconds: float) -> str:
    """The shortest exact spelling that `parse_time` reads back, such as `1h30m`."""
    left, parts = round(seconds), []
    for unit, size in _SECONDS_IN.items():
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def slurm_time(seconds: int) -> str:
    """`[D-]HH:MM:SS`, rounded up to whole minutes as Slurm does."""
    days, minutes = divmod(math.ceil(seconds / MINUTE), 24 * 60)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"


def parse_memory(text: str) -> int:
    """Read a size as sbatch does: binary units, and a bare number is megabytes."""
    size = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if not size:
        raise UsageError(f"{text!r} is not an amount of memory.", "Write it as 500M or 64G.")
    return math.ceil(float(size[1]) * (1 << 10 * " kmgt".index(size[2] or "m")))


def format_size(size: float) -> str:
    """A size for people to read, such as `1.5 GB`; units are binary, like Slurm's."""
    power = min(5, int(math.log2(size)) // 10) if size >= 1 else 0
    number = f"{size / 1024**power:.1f}".removesuffix(".0")
    return f"{number} {('B', 'KB', 'MB', 'GB', 'TB', 'PB')[power]}"


def count(number: int, noun: str) -> str:
    """`1 node`, `2 nodes`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
