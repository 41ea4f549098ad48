#!/bin/bash
# Open MPI for the launcher tests. Debian's would displace MPICH as the machine's mpirun.
set -euo pipefail

prefix=/opt/alight-tests/openmpi
if [[ ! -x $prefix/bin/mpirun ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge openmpi >/dev/null
fi

# What srun needs to start Open MPI and Intel MPI.
if command -v apt-get >/dev/null && ! dpkg -s libpmix-dev libpmi2-0 &>/dev/null; then
    apt-get -qq -o DPkg::Lock::Timeout=300 update
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends libpmix-dev libpmi2-0
fi >/dev/null
