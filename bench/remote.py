"""What `--host` adds to a command, and what it sends after an edit."""

import contextlib
import shlex
import subprocess
import time

from bench.measure import lab_workspace, medians, report
from tests.remote.fixtures import tool_for_laptops
from tests.remote.laptop import Laptop, LoginNode

SHARED = "ControlMaster auto\nControlPersist 5m\nControlPath ~/.ssh/shared\n"
RUN = ("alight", "run", "--host", "lab", "-c", "1", "-t", "5", "--sbatch=--hold", "train.py")


def inside(workspace, *words, repeats=5):
    """Times a command from within the account, leaving out what it takes to get there."""
    loop = f"for _ in {{1..{repeats}}}; do {shlex.join(map(str, words))}; done >/dev/null 2>&1"

    def contender():
        return float(workspace.run("bash", "-ec", f"TIMEFORMAT=%R; time {loop}").stderr) / repeats

    return contender


def status(cluster, laptop):
    laptop.write("train.py", "")
    laptop.run(*RUN)
    remote, remembered, bare, there = medians(
        inside(laptop, "alight", "status", "--host", "lab"),
        inside(laptop, "alight", "status"),
        inside(laptop, "ssh", "lab", "true"),
        inside(cluster, "alight", "status", "--all"),
        repeats=11,
    )
    print(f"`ssh lab true` on the open connection: {bare:.3f} s; `status` there: {there:.3f} s")
    report("status --host lab", remote, bare + there, at_most=1.5)
    report("status, host remembered", remembered, bare + there, at_most=1.5)


def resubmission(laptop, files):
    for number in range(files):
        laptop.write(f"data/{number // 100}/{number}.txt", f"text {number}\n" * 100)
    for title in (f"first submission of {files:,} files", "after a one-line edit"):
        laptop.write("train.py", f"print({title!r})\n")
        before, began = laptop.link.passed["up"], time.perf_counter()
        said = laptop.run(*RUN).stderr
        seconds, sent = time.perf_counter() - began, laptop.link.passed["up"] - before
        what = next(line for line in said.splitlines() if line.startswith("Sending"))
        print(f"{title}: {seconds:.2f} s, {sent:,} bytes up ({what.partition(' to ')[0]})")


def main():
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(lab_workspace())
        login = stack.enter_context(contextlib.closing(LoginNode(cluster)))
        tool = stack.enter_context(tool_for_laptops())
        laptop = stack.enter_context(contextlib.closing(Laptop(tool, login.port)))
        laptop.configure_ssh(SHARED)
        status(cluster, laptop)
        resubmission(laptop, 5000)


if __name__ == "__main__":
    subprocess.run(["tests/setup/remote.sh"], check=True)
    main()
