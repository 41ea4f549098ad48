"""The lab cluster, as tests and benchmarks use it."""

import contextlib
import fcntl
import os
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SLURM_LAB = str(REPOSITORY / "lab/slurm-lab")
USER = "lab"
SCRATCH = Path("/scratch/users") / USER


def why_unavailable():
    if os.geteuid() != 0:
        return "the lab cluster needs root"
    if not Path("/etc/debian_version").exists():
        return "the lab cluster needs Debian"
    return None


def slurm_lab(*words, check=True):
    return subprocess.run([SLURM_LAB, *words], check=check, capture_output=True, text=True).stdout


def admin(*words):
    """Run a command as root on the login host."""
    return slurm_lab("admin", *map(str, words))


def up():
    """Start whatever is not running. A lab that is already up keeps its Slurm version."""
    settings = Path("/var/lib/slurm-lab/settings")
    if settings.exists():
        os.environ.setdefault("LAB_SLURM", settings.read_text().split()[0])
    os.environ.setdefault("LAB_OFFLINE", "drop")
    done = subprocess.run([SLURM_LAB, "up"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def locked(name, mode=fcntl.LOCK_EX):
    with open(f"/run/lock/alight-tests-{name}", "w") as file:
        fcntl.flock(file, mode)
        yield


@contextlib.contextmanager
def reserved(*, alone):
    """Share the lab with other tests, or have it alone. Whoever waits first goes first."""
    with contextlib.ExitStack() as held:
        with locked("queue"):
            held.enter_context(locked("lab", fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
        yield
