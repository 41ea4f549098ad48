"""Find out which MPI library the job has, and print the exports that let srun start it."""

from __future__ import annotations

import glob
import os
import shlex
import subprocess
import sys

_ASK_MPI4PY = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI;"
    " print(MPI.Get_library_version())"
)
# Cray's and Intel's descriptions mention MPICH too, so they come first.
_MARKS = (("cray", "cray"), ("intel", "intel(r) mpi"), ("openmpi", "open mpi"), ("openmpi", "rte)"))
_PLUGINS = {"cray": "cray_shasta", "intel": "pmi2", "openmpi": "pmix", "mpich": "pmi2"}
_LIBRARY_FOLDERS = ("/usr/lib64", "/usr/lib/*-linux-gnu", "/usr/local/lib", "/opt/slurm/lib*")


def main(arguments: list[str]) -> int:
    """The argument, if any, is the site's usual library."""
    library = _library() or "".join(arguments[:1])
    if library:
        print(f"export SLURM_MPI_TYPE=${{SLURM_MPI_TYPE-{_PLUGINS[library]}}}")
    found = [path for at in _LIBRARY_FOLDERS for path in sorted(glob.glob(f"{at}/libpmi2.so*"))]
    if library == "intel" and found:
        print(f"export I_MPI_PMI_LIBRARY=${{I_MPI_PMI_LIBRARY-{found[0]}}}")
    # Installed by pip, it has no module, and only its mpirun would find its network drivers.
    providers = f"{os.path.dirname(os.path.dirname(sys.executable))}/lib/libfabric"
    if library == "intel" and os.path.isdir(providers):
        print(f"export FI_PROVIDER_PATH=${{FI_PROVIDER_PATH-{shlex.quote(providers)}}}")
    return 0


def _library() -> str | None:
    for command in ([sys.executable, "-c", _ASK_MPI4PY], ["mpirun", "--version"]):
        try:
            answer = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout
        except (OSError, subprocess.SubprocessError):
            continue
        text = os.fsdecode(answer).lower()
        return next((name for name, mark in _MARKS if mark in text), "mpich")
    return None
