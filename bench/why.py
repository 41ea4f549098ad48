"""`alight why --log` on logs of 1 GB, against grep, with its peak memory."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.measure import medians, report, timed
from tests.support.lab import REPOSITORY

SIZE = int(os.environ.get("BENCH_LOG_BYTES", 2**30))
FAILURE = (REPOSITORY / "tests/diagnose/logs/f055.log").read_bytes()
RANDOM = random.Random(0)
WORDS = (REPOSITORY / "src/alight/diagnose/pending.py").read_text().split()


def steps(n):
    return (
        f"{n % 64}: step {n} loss {RANDOM.random():.4f} lr 3.0e-04 grad_norm 1.7 812 ms\n".encode()
    )


def bars(n):
    return f"\rEpoch 3: {n % 100:3}%|{'█' * (n % 10):10}| {n}/99999 [02:31<01:33, 3.8it/s]".encode()


def samples(n):
    return f"sample {n}: {' '.join(RANDOM.choices(WORDS, k=14))} word error rate 0.1\n".encode()


KINDS = {
    "training lines": steps,
    "progress bars": bars,
    "one enormous line": lambda n: f"{RANDOM.random()}, ".encode() * 4,
    "invalid bytes": lambda n: RANDOM.randbytes(80),
    "prose, no two lines alike": samples,
}


def write_log(path, make_line):
    """The failure is in the middle. The filler repeats only after more than alight remembers."""
    filler = b"".join(map(make_line, range(400_000)))
    half = max(1, round(SIZE / 2 / len(filler)))
    with path.open("wb") as log:
        log.writelines([*[filler] * half, b"\n", FAILURE, *[filler] * half])


def compare(kind, path):
    answers = []

    def why():
        # A fresh parent, because a child's peak memory starts from its parent's.
        measure = "import os,sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        alight = Path(sys.executable).with_name("alight")
        argv = [sys.executable, "-S", "-c", measure, alight, "why", "--json", "--log", path]
        *answer, peak = subprocess.run(argv, capture_output=True, text=True).stdout.splitlines()
        answers.append((json.loads("".join(answer))["cause"], int(peak) / 1024))

    def grep():
        utf8 = {**os.environ, "LC_ALL": "C.UTF-8"}
        subprocess.run(["grep", "-ciE", "error|traceback", path], capture_output=True, env=utf8)

    report(f"why, {kind}", *medians(timed(why), timed(grep), repeats=3), at_most=10)
    cause, peak = max(answers)
    report(f"  memory (found {cause})", peak, 200, at_most=1, unit="MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for kind, make_line in KINDS.items():
            write_log(Path(folder, "job.log"), make_line)
            compare(kind, Path(folder, "job.log"))
