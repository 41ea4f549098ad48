"""Freezing a project, against the copy that other tools make; and what serving it costs a job."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from alight.project.code import read_code
from alight.project.layers import Project
from alight.project.settings import Settings
from alight.project.snapshot import write_snapshot
from alight.runs.bundle import node_archive
from bench.measure import medians, report, timed

DATA_FILES = int(os.environ.get("BENCH_DATA_FILES", 100_000))
READ_SAMPLES = "for i in range(50_000): open(f'data/{i % 50}/{i // 50}.json').close()"


def make_project(root, sources, data_files):
    """Real modules, of which the script imports twenty, beside data that git ignores."""
    library = Path(sysconfig.get_path("stdlib"))
    texts = [
        path.read_bytes() for path in sorted(library.glob("*.py")) if path.stat().st_size < 2e4
    ]
    for number in range(sources):
        (folder := root / f"pkg/p{number // 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"m{number}.py").write_bytes(texts[number % len(texts)])
    for number in range(data_files):
        if number % 1000 == 0:
            (folder := root / f"data/{number // 1000}").mkdir(parents=True)
        (folder / f"{number % 1000}.json").touch()
    (root / "train.py").write_text("".join(f"import pkg.p0.m{number}\n" for number in range(20)))
    (root / ".gitignore").write_text("data/\n")
    subprocess.run(["git", "init", "-q", root], check=True)


def compare_snapshots(top, sources, data_files):
    root = top / f"project{sources}"
    make_project(root, sources, data_files)
    project, command = Project(root, root), ("train.py",)

    def ours():
        write_snapshot(project, command, Settings(), top / "code.zip", read_code(command, project))

    def theirs():
        line = f"git ls-files -co --exclude-standard | tar -cf {top}/code.tar -T -"
        subprocess.run(line, shell=True, cwd=root, check=True)

    print(f"first reading of the code and snapshot: {timed(ours)():.3g} s")
    what = f"read and freeze {sources:,} sources beside {data_files:,} data files; git and tar"
    report(what, *medians(timed(ours), timed(theirs), repeats=3), at_most=0.5)
    return root


def compare_jobs(top, root, what, code):
    def python(folder):
        env = {"PYTHONPATH": str(top / "node.zip"), "ALIGHT_RUN_FOLDER": str(folder)}
        argv = [sys.executable, "-c", code]
        return timed(lambda: subprocess.run(argv, cwd=root, env=env, check=True))

    frozen, live = medians(python(top), python(top / "absent"))
    print(f"{what}: {frozen:.4f} s frozen, {live:.4f} s not frozen")


def main():
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        os.environ["ALIGHT_HOME"] = str(top / "home")
        (top / "node.zip").write_bytes(node_archive())
        small = compare_snapshots(top, 100, 50_000)
        compare_jobs(top, small, "start Python", "")
        compare_jobs(top, small, "open 50,000 JSON samples", READ_SAMPLES)
        large = compare_snapshots(top, 50_000, DATA_FILES)
        compare_jobs(top, large, "start Python in the large project", "")


if __name__ == "__main__":
    main()
