"""Queries on vectors whose answers can be worked out on paper."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pexpect
import pytest

import store
from tests.recipes.support import WORDS, python

# The lengths differ, so that a dot product would rank them otherwise than a cosine.
VECTORS = {
    "man": [2, 0, 0],
    "woman": [0, 1, 0],
    "king": [3, 0, 4],
    "queen": [0, 30, 40],
    "person": [4, 3, 0],
    "café": [-1, 0, 0],
}


def write_store(out, vectors):
    results = store.begin(out, "made-up") / "results"
    (results / store.WORDS).write_text("\n".join(vectors))
    store.write_array(results / store.COUNTS, np.arange(len(vectors), 0, -1))
    store.write_vectors(results, "words", len(vectors), [np.array([*vectors.values()], "f4")])
    store.publish(
        results.parent, out, {"revision": "", "passages": 0, "min_count": 1, "stop_words": ["the"]}
    )


@pytest.fixture
def query(tmp_path):
    write_store(tmp_path / "out", VECTORS)

    def ask(line, status=0, typed=""):
        # This Python has no torch, so importing it would fail.
        argv = [sys.executable, "-B", "-Werror", WORDS / "query.py", *line.split()]
        done = subprocess.run(argv, cwd=tmp_path, input=typed, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stderr if status else done.stdout

    return ask


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("out nearest MAN -n 2 --json", {"person": 0.8, "king": 0.6}),
        ("out between man woman -n 1 --json", {"person": 0.7}),
        ("--json out analogy -n 1 man woman king", {"queen": 1.24 / 1.8**0.5}),
        ("out --json analogy man man king -n 99", None),
    ],
)
def test_rankings(query, line, expected):
    expected = expected or {"queen": 0.64, "person": 0.48, "woman": 0, "café": -0.6}
    results = json.loads(query(line))["results"]
    assert [found["word"] for found in results] == list(expected)
    assert [found["score"] for found in results] == pytest.approx([*expected.values()], abs=1e-6)


def test_vector(query):
    assert json.loads(query("out vector Cafe\u0301 --json")) == {"vector": [-1, 0, 0]}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("out nearest qeuen", 1, "Did you mean queen?"),
        ("out nearest the", 1, "--keep-stop-words"),
        ("out nearest man-king", 1, "divide words. Did you mean man, king?"),
        ("out nearest queen’s", 1, "divide words. Did you mean queen?"),
        ("nearest man", 2, "folder of results first"),
        ("out search a royal woman", 1, "--passages"),
        ("missing nearest man", 1, "alight wait"),
        ("out between man", 2, "between A B"),
        ("out nearest man -n 0", 2, "1 or more"),
        ("out map man", 2, "--out FILE"),
        ("out export word2vec --out out/words.txt", 2, "not in out"),
        ("out export word2vec --out missing/w.txt", 1, "Cannot write missing/w.txt"),
    ],
)
def test_mistakes(query, line, status, message):
    assert message in query(line, status)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (store.MANIFEST, '{"format": 2, "revision": ""}', "format 2"),
        (store.MANIFEST, "[", "damaged"),
        ("words.vectors.npy", "", "damaged"),
        (store.WORDS, "man\n", "has been changed"),
    ],
)
def test_damaged_results(query, tmp_path, name, content, message):
    (tmp_path / "out" / name).write_text(content)
    assert message in query("out nearest man", 1)


def test_unfinished_results(query, tmp_path):
    store.begin(tmp_path / "next", "inputs")
    assert "not finished yet" in query("next nearest man", 1)


def test_piped_questions_survive_mistakes(query):
    printed = query("out --json", typed="kign\nnearest -n x\nsearch \"it's\nman -n 1\n")
    assert [found["word"] for found in json.loads(printed)["results"]] == ["person"]


def test_the_prompt_completes_and_remembers(query, tmp_path):
    shutil.copytree(WORDS, tmp_path / "words")
    for keys in ("nea\twom\t-n 1\r", "\x10\r"):  # Ctrl-P recalls the last line
        prompt = pexpect.spawn(sys.executable, ["words/query.py", "out"], cwd=tmp_path, timeout=120)
        prompt.expect("words> ")
        prompt.send(keys)
        prompt.expect(r"0\.600  (queen|person)")
        prompt.expect("words> ")
        prompt.sendeof()
        prompt.expect(pexpect.EOF)


def test_exports_load_in_gensim_and_as_tsv(query, tmp_path):
    query("out export word2vec --out w.txt")
    load = "from gensim.models import KeyedVectors as K; v = K.load_word2vec_format('w.txt')\n"
    printed = python("-c", load + "print({w: v[w].tolist() for w in v.key_to_index})", cwd=tmp_path)
    assert printed.strip() == str({word: [*map(float, row)] for word, row in VECTORS.items()})

    query("out export projector --out p")
    assert np.loadtxt(tmp_path / "p/vectors.tsv", delimiter="\t").tolist() == [*VECTORS.values()]
    assert (tmp_path / "p/metadata.tsv").read_text().startswith("word\tcount\nman\t6\n")


MAPS = """
import itertools, pathlib, store, picture
from embeddings import Embeddings

labels = picture.draw(Embeddings("out"), ["word0", "word1"], 30).axes[0].texts
boxes = {label.get_text(): label.get_window_extent() for label in labels}
assert len(boxes) == 60
assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes.values(), 2))
for word, box in boxes.items():
    closest = min((0, 1), key=lambda n: abs(box.p0 - boxes[f"word{n}"].p0).sum())
    assert closest == int(word[4:]) % 2

picture.save_map(Embeddings("one"), ["自然"], 5, pathlib.Path("one.svg"))
picture.save_map(Embeddings("out"), ["word0"], 2, pathlib.Path("map.PNG"))
try:
    picture.save_map(Embeddings("one"), ["自然"], 5, pathlib.Path("one.png"))
except store.Problem as problem:
    print(problem)
"""


def test_a_map_keeps_groups_together_and_labels_apart(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.03, (60, 8))
    write_store(tmp_path / "out", {f"word{n}": np.eye(8)[n % 2] + noise[n] for n in range(60)})
    write_store(tmp_path / "one", {"自然": [1, 0]})
    assert "Save the map as .svg" in python("-c", MAPS, cwd=tmp_path)
    assert "自然" in (tmp_path / "one.svg").read_text()
    assert (tmp_path / "map.PNG").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "one.png").exists()
