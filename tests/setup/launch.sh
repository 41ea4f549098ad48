#!/bin/bash
# MPI libraries for the launcher tests. Debian's Open MPI would displace the machine's mpirun,
# and its MPICH sometimes hangs in MPI_Finalize over TCP.
set -euo pipefail

for library in mpich openmpi; do
    prefix=/opt/alight-tests/$library
    if [[ ! -x $prefix/bin/mpirun ]] && command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge $library >/dev/null
    fi
done

# What srun needs to start Open MPI and Intel MPI.
if command -v apt-get >/dev/null && ! dpkg -s libpmix-dev libpmi2-0 &>/dev/null; then
    apt-get -qq -o DPkg::Lock::Timeout=300 update
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends libpmix-dev libpmi2-0
fi >/dev/null
