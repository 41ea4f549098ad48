"""A rank is stopped on evidence that it trains apart from the others, and only then."""

import os
import subprocess

import pytest

from alight.runs.bundle import node_archive
from tests.support.stacks import TORCH, stack

# The fake backend gives a real process group of any size, without peers.
PRELUDE = """
import torch, torch.distributed as dist
def join(size):
    from torch.testing._internal.distributed.fake_pg import FakeStore
    dist.init_process_group("fake", rank=size - 1, world_size=size, store=FakeStore())
def step():
    torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1).step()
"""


@pytest.mark.parametrize(
    ("watch", "task", "script", "outcome"),
    [
        ("trainer", 1, "__name__ = 'lightning.loop'; step()", "stopped at once"),
        ("trainer", 1, "step()", "left alone"),
        ("optimizer", 0, "step()", "left alone"),
        ("optimizer", 1, "join(1); step()", "failed at the end"),
        ("optimizer", 1, "step(); join(2); dist.destroy_process_group(); step()", "left alone"),
    ],
)
def test_evidence(tmp_path, watch, task, script, outcome):
    (tmp_path / "node.zip").write_bytes(node_archive())
    env = {"PYTHONPATH": tmp_path / "node.zip", "ALIGHT_GROUP": watch, "ALIGHT_TASK": str(task)}
    argv = [stack(*TORCH) / "bin/python", "-c", f"{PRELUDE}\n{script}\nprint('end')"]
    done = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)
    seen = done.returncode, "end" in done.stdout, "Rank 1 is training on its own" in done.stderr
    expected = {
        "stopped at once": (1, False, True),
        "failed at the end": (1, True, True),
        "left alone": (0, True, False),
    }
    assert seen == expected[outcome], done.stderr
