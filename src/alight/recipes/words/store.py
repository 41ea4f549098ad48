"""The folder of results: how it is written safely, and how it is read. It holds no pickle."""

import json
import os
import shutil
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT = 1
MANIFEST = "embeddings.json"
WORDS = "words.txt"
COUNTS = "counts.npy"
PASSAGES = "passages.jsonl"
OFFSETS = "passages.offsets.npy"
KINDS = ("words", "passages")
FILES = {MANIFEST, WORDS, COUNTS, PASSAGES, OFFSETS}
FILES |= {f"{kind}.{part}.npy" for kind in KINDS for part in ("vectors", "norms")}
# Marks the folder of unfinished work, which is beside the results.
UNFINISHED = "embeddings-unfinished.json"
# What a kill leaves of a file that was being written.
SCRAPS = ".*.partial"


class Problem(Exception):
    """Something that the user can put right. It is printed without a traceback."""


def standard_form(word: str) -> str:
    """One spelling for "Café", "café" typed with a separate accent, and "ﬁne" or "fine"."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).lower())


def printable(text: str) -> str:
    """Texts and file names may hold characters that a terminal would obey."""
    return "".join("?" if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears only once it is whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise Problem(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object, indent: int | None = None) -> None:
    with writing(path) as file:
        file.write(json.dumps(value, indent=indent).encode() + b"\n")


def write_array(path: Path, array: np.ndarray) -> None:
    with writing(path) as file:
        np.save(file, array)


def write_vectors(folder: Path, kind: str, count: int, shards: Iterable[np.ndarray]) -> int:
    """Join the shards, holding one at a time in memory. Returns the vectors' length."""
    norms: list[np.ndarray] = []
    with writing(folder / f"{kind}.vectors.npy") as file:
        for shard in shards:
            width = shard.shape[1]
            if not norms:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(shard.astype("<f4", copy=False).tobytes())
            norms.append(np.linalg.norm(shard, axis=1).astype("<f4"))
    write_array(folder / f"{kind}.norms.npy", np.concatenate(norms))
    return int(width)


def work_folder(out: Path) -> Path:
    return out.parent / f"{out.name}.partial"


def require_replaceable(out: Path) -> None:
    """Only an empty folder, or one that holds earlier results and nothing else, may be replaced."""
    if not out.exists():
        return
    if not out.is_dir():
        raise Problem(f"{out} is a file. Choose another --out.")
    names = {path.name for path in out.iterdir()} - {".DS_Store"}
    if others := sorted(names - FILES if MANIFEST in names else names):
        raise Problem(
            f"{out} holds other things, such as {others[0]}. Move them, or choose another --out."
        )
    if names:
        read_manifest(out)


def begin(out: Path, inputs: str) -> Path:
    """The folder for work on these inputs, with whatever an interrupted run left in it.

    Its name keeps two jobs with the same --out from ever mixing their vectors.
    """
    top = work_folder(out)
    present = [path for path in top.iterdir() if not path.match(SCRAPS)] if top.exists() else []
    if present and top / UNFINISHED not in present:
        raise Problem(f"{top} is needed for unfinished work. Move it, or choose another --out.")
    top.mkdir(parents=True, exist_ok=True)
    write_json(top / UNFINISHED, {"format": FORMAT})
    work = top / f"work-{inputs}"
    for outdated in set(top.glob("work-*")) - {work}:
        shutil.rmtree(outdated, ignore_errors=True)
    (work / "results").mkdir(parents=True, exist_ok=True)
    return work


def discard(work: Path) -> None:
    shutil.rmtree(work, ignore_errors=True)
    with suppress(OSError):  # another job may be using the folder, or a file may still be open
        for scrap in work.parent.glob(SCRAPS):
            scrap.unlink()
        if os.listdir(work.parent) == [UNFINISHED]:
            (work.parent / UNFINISHED).unlink()
            work.parent.rmdir()


def publish(work: Path, out: Path, manifest: dict[str, Any]) -> None:
    results = work / "results"
    write_json(results / MANIFEST, {"format": FORMAT, **manifest}, indent=1)
    for scrap in results.glob(SCRAPS):
        scrap.unlink()
    require_replaceable(out)
    if out.exists():
        out.rename(work / f"replaced-{uuid.uuid4().hex}")
    results.rename(out)
    discard(work)


def read_manifest(folder: Path) -> Any:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version, _ = manifest["format"], manifest["revision"]
    except (ValueError, KeyError, TypeError):
        raise Problem(
            f"{folder / MANIFEST} is damaged, or was not written by embed.py. "
            "Run embed.py with another --out."
        ) from None
    if version != FORMAT:
        raise Problem(
            f"{folder} is in format {version}, and these scripts know format {FORMAT}. "
            "Use the scripts that made it, or run embed.py with another --out."
        )
    return manifest


def read_passages(folder: Path, rows: Iterable[int]) -> list[Any]:
    offsets = np.load(folder / OFFSETS, mmap_mode="r")
    found = []
    with (folder / PASSAGES).open("rb") as file:
        for row in rows:
            file.seek(offsets[row])
            found.append(json.loads(file.readline()))
    return found
