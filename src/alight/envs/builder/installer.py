"""Run uv as pip would have behaved."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence

from .order import BuildError, without_credentials
from .pip_config import uv_flags, uv_variables

NO_ROOM = "Free some space, or set TMPDIR (for building) or ALIGHT_STORE to a disk with room."
_FIXES = (
    (("No space left", "Disk quota exceeded"), NO_ROOM),
    (
        ("401 Unauthorized", "403 Forbidden"),
        "Check the index's credentials in pip.conf or ~/.netrc.",
    ),
    (
        ("Failed to fetch", "Failed to download", "dns error"),
        "Check the network, or set the site's mirror, proxy or certificate in pip.conf.",
    ),
    (
        ("Failed to build", "Python ABI tag", "requires Python", "does not satisfy Python"),
        "`alight env check --python X.Y` says which Python has ready-made releases of everything.",
    ),
    (("was not found in the",), "Check the package's name."),
    (
        ("No solution found",),
        "Change that requirement, or overrule a package's own pin with the setting 'overrides'.",
    ),
)


def call_uv(
    uv: str,
    words: Sequence[object],
    options: Mapping[str, str],
    *,
    cwd: str | None = None,
    progress: bool = False,
) -> str:
    """uv's standard output. With `progress`, a terminal sees its progress bars."""
    argv = [uv, *map(str, words)]
    if argv[1:3] in (["pip", "compile"], ["pip", "install"]):
        argv += uv_flags(options)
    done = subprocess.run(
        argv,
        cwd=cwd,
        env=uv_variables(options),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if progress and sys.stderr.isatty() else subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        said = without_credentials(done.stderr or "uv failed, for the reason above.").strip()
        flat = " ".join(said.split())
        fixes = (fix for signs, fix in _FIXES if any(sign in flat for sign in signs))
        raise BuildError(
            "\n".join(said.splitlines()[-30:]), next(fixes, "Correct that, and rerun.")
        )
    return done.stdout
