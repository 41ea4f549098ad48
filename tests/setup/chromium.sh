#!/bin/sh
# The browser in which pages are tested.
set -eu
command -v chromium >/dev/null && exit
export DEBIAN_FRONTEND=noninteractive
apt-get -qq -o DPkg::Lock::Timeout=300 update || true # another installer may hold the lists
apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends chromium fonts-dejavu-core >/dev/null
