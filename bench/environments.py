"""Building, extending and importing a packed environment, against venv and pip.

`python -m bench.environments [REPEATS]`, as root: the simulated file system is a FUSE mount.
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from alight.envs.environment import EnvSpec
from alight.envs.scripts import ENTER_SCRIPT, assemble
from alight.envs.uv import run_uv
from bench.measure import report, timed
from tests.support.stacks import PYTHON, SHELF
from tests.support.workspace import Workspace, until

PACKAGES = ["torch>=2.4,<2.14", "transformers", "sentence-transformers", "nltk"]
IMPORT = ["-B", "-c", "import torch, transformers, sentence_transformers"]
WHEELS = SHELF / "bench-wheels"
AT_HAND = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}


def run(*words, **variables):
    subprocess.run(
        list(map(str, words)), check=True, env=os.environ | variables, stdout=subprocess.DEVNULL
    )


def seconds(action):
    os.sync()  # so that nobody pays for writing out the previous contender's files
    return timed(action)()


@contextlib.contextmanager
def shared_view(top):
    """A cold mount of `top`, and a function that counts the requests made to it."""
    view, counter = top.with_suffix(".view"), top.with_suffix(".count")
    view.mkdir(exist_ok=True)
    program = top.parent / "slowfs"
    run(program, view, "-o", "ro,max_threads=32", SLOW_ROOT=str(top), SLOW_COUNTER=str(counter))
    try:
        Path(f"/sys/class/bdi/0:{os.minor(view.stat().st_dev)}/read_ahead_kb").write_text("1024")
        yield view, lambda: int.from_bytes(counter.read_bytes(), sys.byteorder)
    finally:
        run("umount", "-l", view)


def import_packed(top, packed):
    """As a job's task does it: unpacking is part of the time."""
    with shared_view(top) as (view, requests):
        spec = EnvSpec(project=str(top), store=str(view), on_cluster=True)
        files = assemble(spec, "", packed=str(view / packed.parent.relative_to(top))).files
        script = top / ENTER_SCRIPT
        script.write_text(files[ENTER_SCRIPT])
        node = str(top / "node")
        words = ["bash", script, "enter", "python", *IMPORT]
        return seconds(lambda: run(*words, ALIGHT_NODE_TMP=node)), requests()


def import_venv(top):
    with shared_view(top) as (view, requests):
        return seconds(lambda: run(view / "venv/bin/python", *IMPORT)), requests()


def one_round(top):
    user = Workspace(top)
    user.variables |= AT_HAND | {"TMPDIR": user.make_folder(top / "tmp")}

    def with_pip():
        run(PYTHON, "-m", "venv", top / "venv")
        run(top / "venv/bin/pip", "install", "-q", "--no-cache-dir", *PACKAGES, **AT_HAND)

    def with_alight(packages):
        user.write("requirements.txt", "\n".join(packages))
        taken = seconds(lambda: user.alight("env", "build"))
        until(lambda: not any((top / "tmp").glob("alight-job-*")))
        return taken

    figures = {"pip": seconds(with_pip), "first": with_alight(PACKAGES)}
    packed = Path(user.json("env build")["path"])
    figures["files"] = sum(1 for _ in user.store.rglob("*"))
    figures["added"] = with_alight([*PACKAGES, "tabulate"])
    figures["venv import"], figures["venv requests"] = import_venv(top)
    figures["import"], figures["requests"] = import_packed(top, packed)
    figures["mksquashfs"] = seconds(lambda: run("mksquashfs", top / "venv", top / "venv.sqsh"))
    return figures


def main(repeats):
    if not any(WHEELS.glob("tabulate-*")):
        run_uv(
            ["tool", "run", "-p", PYTHON, "pip", "download", "-d", WHEELS, *PACKAGES, "tabulate"]
        )
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True)
        run(
            "gcc",
            "-O2",
            Path(__file__).with_name("slowfs.c"),
            "-o",
            f"{folder}/slowfs",
            *flags.split(),
        )
        for _ in range(repeats):
            for name, figure in one_round(Path(folder, "round")).items():
                rounds[name].append(figure)
            shutil.rmtree(Path(folder, "round"))
    took = {name: statistics.median(figures) for name, figures in rounds.items()}
    packed_by_hand = took["pip"] + took["mksquashfs"]
    report(
        "First build, against venv + pip + mksquashfs", took["first"], packed_by_hand, at_most=0.2
    )
    report("First build, against venv + pip", took["first"], took["pip"], at_most=0.65)
    report("One more package, against venv + pip", took["added"], took["pip"], at_most=0.25)
    report("Cold import, against a venv", took["import"], took["venv import"], at_most=0.3)
    report("Its requests", took["requests"], took["venv requests"], at_most=0.02, unit="requests")
    report("Files and folders in the store", took["files"], 20, at_most=1, unit="files")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
