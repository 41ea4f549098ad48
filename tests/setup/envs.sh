#!/usr/bin/env bash
# What the environment tests need: SquashFS tools, Apptainer, a test image, Environment Modules.
set -euo pipefail
umask 022
readonly ROOT=/opt/alight-tests
mkdir -p "$ROOT"

apt() { DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"; }

packages=(squashfs-tools squashfuse zstd uidmap debootstrap tcl8.6 libfuse3-dev pkg-config)
if ! dpkg -s "${packages[@]}" &>/dev/null; then
    apt update
    apt install -y --no-install-recommends "${packages[@]}" >/dev/null
fi

# Unpacked, not installed: installed, it would compete with Lmod for the name `module`.
if [[ ! -e $ROOT/environment-modules/init ]]; then
    work=$(mktemp -d)
    (cd "$work" && apt -o APT::Sandbox::User=root download environment-modules)
    dpkg-deb -x "$work"/*.deb "$ROOT/environment-modules"
    rm -r "$work"
    program=$(find "$ROOT/environment-modules" -type f -name modulecmd.tcl -size +100k)
    echo "module() { eval \"\$(tclsh8.6 $program bash \"\$@\")\"; }; export -f module" \
        >"$ROOT/environment-modules/init"
fi

command -v micromamba >/dev/null || exit 0
if [[ ! -e $ROOT/apptainer/bin/apptainer ]]; then
    micromamba create -q -y -p "$ROOT/apptainer" -c conda-forge apptainer
fi
if [[ ! -e $ROOT/python.sif ]]; then
    work=$(mktemp -d)
    unshare --mount debootstrap --variant=minbase --include=python3,ca-certificates \
        bookworm "$work/root" >/dev/null
    rm -rf "$work"/root/{var/cache/apt,var/lib/apt/lists,usr/share/{doc,locale,man}}
    echo "alight's test image" >"$work/root/etc/alight-image"
    PATH=$ROOT/apptainer/bin:$PATH apptainer -s build --mksquashfs-args '-comp zstd -Xcompression-level 3' \
        "$work/python.sif" "$work/root"
    install -m 644 "$work/python.sif" "$ROOT/python.sif.new"
    mv "$ROOT/python.sif.new" "$ROOT/python.sif"
    rm -rf --one-file-system "$work"
fi
