"""What the recipes' tests and benchmark share."""

import os
import socket
import subprocess
from pathlib import Path

from tests.support.stacks import ML, stack

RECIPES = Path(__file__).parents[2] / "src/alight/recipes"
WORDS = RECIPES / "words"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def start(*words, cwd, requirements=ML, **variables):
    """A Python that has a recipe's libraries."""
    return subprocess.Popen(
        [stack(*requirements) / "bin/python", "-B", *map(str, words)],
        cwd=cwd,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(WORDS)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def python(*words, ranks=None, status=0, **options):
    """Run to the end, as one plain process or as ranks. Returns all that was printed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    group = [meeting | {"RANK": str(n), "WORLD_SIZE": str(ranks)} for n in range(ranks or 0)]
    processes = [start(*words, **options, **variables) for variables in group or [{}]]
    try:
        printed = "".join(process.communicate(timeout=600)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert {process.returncode for process in processes} == {status}, printed
    assert "Traceback" not in printed, printed
    return printed
