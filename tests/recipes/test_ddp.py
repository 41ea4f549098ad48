import functools
import re

import pytest

from tests.recipes.support import RECIPES, python
from tests.support.stacks import TORCH

TEXT = "Il était une fois un café où l'on parlait de tout et de rien. " * 30
SAME_WEIGHTS = """
import torch
a, b = (torch.load(f"{out}/checkpoint.pt")["model"] for out in ("whole", "broken"))
assert all(torch.equal(a[name], b[name]) for name in a)
"""


@pytest.fixture
def train(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return functools.partial(python, RECIPES / "ddp/train.py", cwd=tmp_path, requirements=TORCH)


def losses(log):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+) loss (\S+)", log)}


def test_learns_saves_on_notice_and_refuses_another_models_checkpoint(train, tmp_path):
    (tmp_path / "old.txt").write_text(TEXT, encoding="latin-1")
    log = train("old.txt", "--steps=30", ALIGHT_CHECKPOINT_NOTICE="text.txt")
    assert losses(log)[30] < losses(log)[1] / 2
    assert log.count("the time limit is near") == 1
    assert "sample:" in log

    before = (tmp_path / "out/checkpoint.pt").read_bytes()
    assert "made with another text and width" in train("--width=32", status=1)
    assert (tmp_path / "out/checkpoint.pt").read_bytes() == before


@pytest.mark.heavy
def test_a_resumed_run_matches_an_unbroken_one_to_the_bit(train, tmp_path):
    # With two ranks the order of a sum cannot matter.
    train = functools.partial(train, "text.txt", ranks=3)
    whole = train("--out=whole", "--steps=8")
    train("--out=broken", "--steps=4")
    assert losses(train("--out=broken", "--steps=8")) == {8: losses(whole)[8]}
    python("-c", SAME_WEIGHTS, cwd=tmp_path, requirements=TORCH)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text.txt", b"short", "too short"),
        ("text.txt", TEXT.encode("utf-16"), "Save it as UTF-8"),
        ("out/checkpoint.pt", b"junk", "damaged"),
    ],
    ids=["short", "utf-16", "checkpoint"],
)
def test_bad_input(train, tmp_path, name, content, message):
    (tmp_path / "out").mkdir()
    (tmp_path / name).write_bytes(content)
    assert message in train("text.txt", status=1)
