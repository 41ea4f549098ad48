#!/bin/bash
# Open MPI for the launcher tests. Debian's would displace MPICH as the machine's mpirun.
set -euo pipefail

prefix=/opt/alight-tests/openmpi
if [[ ! -x $prefix/bin/mpirun ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge openmpi >/dev/null
fi
