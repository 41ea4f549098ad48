"""JupyterLab and ipykernel as one file in the store, shared by all projects on that Python."""

import platform
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from alight.envs.environment import Environment
from alight.envs.provide import local_command
from alight.errors import AlightError
from alight.planning.plan import Plan
from alight.remote.wheels import install_into, wheel_platform
from alight.store import digest, make_private
from alight.terminal import say

PACKAGES = ("jupyterlab>=4.2,<5", "jupyter-server>=2.14,<3", "ipykernel>=6.29", "psutil")
_MACOS = {"arm64": "aarch64-apple-darwin", "x86_64": "x86_64-apple-darwin"}


def provide_toolkit(plan: Plan, environment: Environment) -> Path:
    python = environment.python or _ask_version(environment)
    machine = plan.env_spec.arch or platform.machine()
    if sys.platform == "darwin":
        wheels = _MACOS[platform.machine()]
    else:
        wheels = wheel_platform(machine, platform.libc_ver()[1])
    name = f"jupyterlab-{python}-{digest(wheels, *PACKAGES)[:8]}.tar.gz"
    archive = Path(plan.env_spec.store, "downloads", name)
    if not archive.exists():
        say(f"Fetching JupyterLab for Python {python}. This happens once.")
        with (
            tempfile.TemporaryDirectory() as packages,
            tempfile.TemporaryDirectory(prefix=".", dir=make_private(archive.parent)) as beside,
        ):
            install_into(Path(packages), PACKAGES, python=python, platform=wheels)
            with tarfile.open(draft := Path(beside, name), "w:gz", compresslevel=1) as tar:
                tar.add(packages, ".")
            draft.replace(archive)
    return archive


def _ask_version(environment: Environment) -> str:
    if environment.build_command:
        raise AlightError("The environment is not built yet.", "Run `alight env build` first.")
    question = ["python", "-I", "-S", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    done = subprocess.run(local_command(environment, question), capture_output=True, text=True)
    if done.returncode:
        raise AlightError(f"The environment's Python does not start: {done.stderr.strip()}")
    return done.stdout.split()[-1]
