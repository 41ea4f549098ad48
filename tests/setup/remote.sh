#!/usr/bin/env bash
# A second account to play the laptop, and the login shells that clusters' users really have.
set -euo pipefail

id laptop &>/dev/null || useradd --create-home --shell /bin/bash laptop
if ! type -P tcsh zsh fish >/dev/null; then
    apt-get -o DPkg::Lock::Timeout=300 update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -yqq \
        --no-install-recommends tcsh zsh fish
fi
