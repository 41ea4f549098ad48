"""Questions to ask of the results. In a notebook: `Embeddings("vectors").nearest("nature")`."""

import re
import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import store
from store import Problem

Results = list[dict[str, Any]]


def best(scores: np.ndarray, n: int) -> list[int]:
    """The rows of the n highest scores, highest first."""
    n = min(n, len(scores))
    top = np.argpartition(scores, -n)[-n:]
    return [row for row in top[np.lexsort((top, -scores[top]))].tolist() if scores[row] > -np.inf]


class Embeddings:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / store.MANIFEST).exists():
            if store.work_folder(self.folder.resolve()).exists():
                raise Problem(
                    f"{folder} is not finished yet. Wait for the job with `alight wait`. "
                    "If it has stopped, run the same embed.py command again, and it carries on."
                )
            raise Problem(
                f"There are no embeddings in {folder} yet. If you have submitted the job, wait for "
                "it with `alight wait`; `alight why` explains a wait or a failure. If not: "
                f"alight run embed.py TEXTS --out {shlex.quote(str(folder))}"
            )
        self.manifest = store.read_manifest(self.folder)
        self.words = (self.folder / store.WORDS).read_text(encoding="utf-8").split()
        self.vectors, self.norms = self.load("words.vectors.npy"), self.load("words.norms.npy")
        self.counts = self.load(store.COUNTS)
        if len(self.words) != len(self.vectors):
            raise Problem(f"{self.folder / store.WORDS} has been changed. Run embed.py again.")

    def load(self, name: str) -> np.ndarray:
        try:
            return np.load(self.folder / name, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise Problem(
                f"{self.folder / name} is missing or damaged. Copy or make it again."
            ) from error

    def row(self, word: str) -> int:
        word = store.standard_form(word.strip())
        try:
            return self.words.index(word)
        except ValueError:
            raise Problem(self.why_absent(word)) from None

    def why_absent(self, word: str) -> str:
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        if word in self.manifest["stop_words"]:
            return f"{word!r} is a stop word. To include it, run embed.py with --keep-stop-words."
        parts = re.split(r"[-‐'’\s]+", word)
        if known := [part for part in parts if part in self.words]:
            offer = f"Did you mean {', '.join(known)}?"
            return f"{word!r} is not one word: hyphens and apostrophes divide words. {offer}"
        least = self.manifest["min_count"]
        absent = f"occurs under {least} times" if least > 1 else "is not"
        # Of equally close spellings, the commoner word comes first.
        edits = max(2, len(word) // 3) if len(word) > 2 else 1
        close = process.extract(word, self.words, scorer=OSA.distance, score_cutoff=edits, limit=5)
        offer = f" Did you mean {', '.join(match[0] for match in close)}?" if close else ""
        return f"{word!r} {absent} in these texts.{offer}"

    def vector(self, word: str) -> np.ndarray:
        return self.vectors[self.row(word)]

    def directions(self, rows: list[int]) -> np.ndarray:
        """The vectors at length 1, so that their products are cosines."""
        return self.vectors[rows] / self.norms[rows, None].clip(1e-12)

    def ranked(self, target: np.ndarray, n: int, without: list[int]) -> Results:
        scores = self.vectors @ target / self.norms.clip(1e-12)
        scores[without] = -np.inf
        return [
            {"word": self.words[row], "score": float(scores[row]), "count": int(self.counts[row])}
            for row in best(scores, n)
        ]

    def nearest(self, word: str, n: int = 10) -> Results:
        rows = [self.row(word)]
        return self.ranked(self.directions(rows)[0], n, rows)

    def between(self, a: str, b: str, n: int = 10) -> Results:
        """Ranked by the mean of the cosines with a and with b."""
        rows = [self.row(a), self.row(b)]
        return self.ranked(self.directions(rows).mean(0), n, rows)

    def analogy(self, a: str, b: str, c: str, n: int = 10) -> Results:
        """a is to b as c is to ...? Ranked by the cosine with b - a + c."""
        rows = [self.row(a), self.row(b), self.row(c)]
        target = np.array([-1, 1, 1], "f4") @ self.directions(rows)
        return self.ranked(target / np.linalg.norm(target).clip(1e-12), n, rows)

    @cached_property
    def encoder(self) -> Any:
        from encoder import load_encoder  # the only query that needs torch
        from hub import find_model

        return load_encoder(find_model(self.manifest["model"], self.manifest["revision"]))

    def search(self, text: str, n: int = 10) -> Results:
        """The passages closest in meaning to any text."""
        if not self.manifest["passages"]:
            raise Problem(f"{self.folder} holds no passages. Run embed.py again with --passages.")
        if not text.strip():
            raise Problem("Say what to search for.")
        ((target,),) = self.encoder.encode([[" ".join(text.split())]])
        lengths = (self.load("passages.norms.npy") * np.linalg.norm(target)).clip(1e-12)
        scores = self.load("passages.vectors.npy") @ target.astype("f4") / lengths
        rows = best(scores, n)
        passages = store.read_passages(self.folder, rows)
        return [{**p, "score": float(scores[row])} for row, p in zip(rows, passages, strict=True)]
