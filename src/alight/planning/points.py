"""Read a sweep's points from `KEY=V1,V2` lists, CSV and JSON Lines."""

import csv
import io
import itertools
import json
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from alight.errors import UsageError
from alight.node.secrets import has_secret_shape

MOST_POINTS = 100_000
_LARGEST_FILE = 2**26

_LAYOUT = "Give it one point on each line, and in a CSV file one first line of keys."

Row = dict[str, str]


def read_points(specs: Sequence[str], cwd: Path) -> list[Row]:
    """Every combination of one row from each spec. The last spec varies fastest."""
    axes = [_read_file(cwd / spec) if _is_file(spec, cwd) else _read_list(spec) for spec in specs]
    keys = [key for axis in axes for key in axis[0]]
    for key in keys:
        if not re.fullmatch(r"[\w.-]+", key) or key in ("run", "task"):
            fix = "Use letters, digits, _ . and -. {run} and {task} are filled in already."
            raise UsageError(f"{key!r} cannot be a sweep's key.", fix)
        if keys.count(key) > 1:
            raise UsageError(f"The sweep has {key!r} twice.", "List its values once.")
    _require_few(math.prod(map(len, axes)))
    for value in {value for axis in axes for row in axis for value in row.values()}:
        if "\0" in value or has_secret_shape(value):
            problem = "A value in the sweep holds a token or a NUL character."
            raise UsageError(problem, "Values are written down. Export a token as a variable.")
    return [{k: v for row in rows for k, v in row.items()} for rows in itertools.product(*axes)]


def _is_file(spec: str, cwd: Path) -> bool:
    return "=" not in spec or os.path.isfile(cwd / spec)


def _require_few(count: int) -> None:
    if count > MOST_POINTS:
        problem = f"The sweep has {count:,} points; the limit is {MOST_POINTS:,}."
        raise UsageError(problem, "Split it, or let each point do more of the work.")


def _read_list(spec: str) -> list[Row]:
    key, _, listed = spec.partition("=")
    values: list[str] = []
    for item in _split(listed):
        if span := re.fullmatch(r"(-?\d+) *\.\. *(-?\d+)", item):
            first, last = int(span[1]), int(span[2])
            _require_few(abs(last - first) + 1)
            width = len(span[1]) if span[1].startswith("0") else 0
            step = 1 if first <= last else -1
            values += (f"{number:0{width}}" for number in range(first, last + step, step))
        elif re.fullmatch(r"-?\d[\d.eE+-]*?\.\.-?\d[\d.:eE+-]*", item):
            fix = "List the values. To mean this text itself, put it in quotes."
            raise UsageError(f"--sweep {spec}: a range has whole numbers, and no step.", fix)
        elif quoted := re.fullmatch(r"""(['"])(.*)\1""", item, re.S):
            values.append(quoted[2].replace(2 * quoted[1], quoted[1]))
        elif item:
            values.append(item)
    if not values:
        raise UsageError(f"--sweep {spec} has no values.", "Write lr=1e-3,1e-4 or seed=1..5.")
    return [{key.strip(): value} for value in values]


def _split(listed: str) -> list[str]:
    """At commas outside brackets and quotes, so that `[1,2],[3,4]` is two values."""
    items, depth = [""], 0
    for token in re.findall(r"""(?:(?<=,)|^) *(?:(?:"[^"]*")+|(?:'[^']*')+)|.""", listed, re.S):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items]


def _read_file(path: Path) -> list[Row]:
    if not path.is_file():
        fix = "Give --sweep a CSV or JSON Lines file, or KEY=V1,V2."
        raise UsageError(f"The sweep file {path} does not exist.", fix)
    if path.stat().st_size > _LARGEST_FILE:
        raise UsageError(f"{path} is over 64 MB.", "A sweep file lists settings, not data.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        numbered = _json_rows(text) if text.lstrip()[:1] in ("{", "[") else _csv_rows(text)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.", "Save it as CSV UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise UsageError(f"{path}: {error}.", _LAYOUT) from None
    if not numbered:
        raise UsageError(f"{path} has no points.", "Put the keys in a first line, then the values.")
    for number, row in numbered:
        if differing := row.keys() ^ numbered[0][1].keys():
            problem = f"{path}: point {number} and the first differ in {min(differing)!r}."
            raise UsageError(problem, "Give every point the same keys.")
    return [row for _, row in numbered]


def _json_rows(text: str) -> list[tuple[int, Row]]:
    # Numbers keep their spelling: 1e-3 does not become 0.001 in a folder's name.
    spelt = json.JSONDecoder(parse_float=str, parse_int=str)
    rows: list[tuple[object, object]] = []
    position = 0
    while start := re.compile(r"\S").search(text, position):
        value, position = json.JSONDecoder().raw_decode(text, start.start())
        as_typed = spelt.raw_decode(text, start.start())[0]
        rows += (
            zip(value, as_typed, strict=True) if isinstance(value, list) else [(value, as_typed)]
        )
    numbered = []
    for number, (row, typed) in enumerate(rows, 1):
        if not (isinstance(row, dict) and isinstance(typed, dict) and row):
            raise ValueError(f'point {number} is not an object such as {{"lr": 0.1}}')
        texts = (t if isinstance(t := typed[k], str) else _compact(v) for k, v in row.items())
        numbered.append((number, dict(zip(map(str.strip, row), texts, strict=True))))
    return numbered


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _csv_rows(text: str) -> list[tuple[int, Row]]:
    text = re.sub(r"\A\s*sep=.\n", "\n", text)  # Excel's hint
    first_line = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t|", key=first_line.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    lines = [(number, cells) for number, cells in lines if any(cells)]
    header = lines[0][1] if lines else []
    if len(named := [key.lower() for key in header if key]) != len(set(named)):
        raise ValueError("two columns have the same name")
    rows = []
    for number, cells in lines[1:]:
        if any(cells[len(header) :]) or any(header[len(cells) :]):
            raise ValueError(f"line {number} has {len(cells)} values for {len(header)} keys")
        if any(cell and not key for key, cell in zip(header[1:], cells[1:], strict=False)):
            raise ValueError(f"line {number} has a value in a column that has no key")
        if all(re.fullmatch(r"-?|[\[(][^\d,]*[\])]", cell) for cell in cells):
            raise ValueError(f"line {number} holds units, not values")
        for cell in cells:
            if delimiter == ";" and re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", cell):
                raise ValueError(f"line {number} has {cell!r}; write decimals with a point")
        if cells != header:
            rows.append((number, {k: cell for k, cell in zip(header, cells, strict=False) if k}))
    return rows
