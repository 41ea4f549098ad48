"""The modules that this machine's Lmod or Environment Modules can load."""

import os
import subprocess
from functools import cache

_PATIENCE = 60


@cache
def installed_modules() -> frozenset[str]:
    """Names with and without their versions; empty if there is no module system to ask."""
    if lmod := os.environ.get("LMOD_CMD"):
        # Unlike avail, spider also lists what only another module brings into reach.
        command = [lmod, "bash", "--terse", "--show_hidden", "spider"]
    elif modules := os.environ.get("MODULES_CMD"):
        command = [modules, "bash", "avail", "--terse", "--all"]
    else:
        return frozenset()
    try:
        listing = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=True
        ).stderr.decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return frozenset()
    names = [line.split()[0].partition("(")[0] for line in listing.split("\n") if line.strip()]
    # `gcc/12.2.0` also answers to `gcc`, `gcc/12` and `gcc/12.2`.
    return frozenset(
        name[:end]
        for name in names
        if not name.endswith(":")
        for end, character in enumerate(name + "/")
        if character == "/" or (character in ".-" and "/" in name[:end])
    )
