#!/bin/bash
# ShellCheck is what bench/check.py measures against.
set -eu
command -v shellcheck >/dev/null && exit
apt-get -o DPkg::Lock::Timeout=300 update -qq
DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq shellcheck
