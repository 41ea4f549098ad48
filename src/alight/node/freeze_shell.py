"""Carry freezing through a command that is shell."""

from __future__ import annotations

import os
import re

from .freeze import Snapshot

_SHELLS = ("bash", "sh", "zsh", "dash")
_LONGEST_ARGUMENT = 2**17 - 1
_OVERWRITES_PATH = r"(?m)(?:^|(?<=[\s;&(]))PYTHONPATH=(?!\S*\$\{?PYTHONPATH)"


def frozen_command(snapshot: Snapshot, command: list[str]) -> list[str]:
    if command[:2] == ["bash", "-c"] and command[3:4] == ["alight"] and command[4:]:
        return command[:4] + frozen_command(snapshot, command[4:])  # a launcher's own wrapper
    if command[0] == "env":
        kept = f"PYTHONPATH={snapshot.run_folder}/node.zip:"
        return [
            kept + w[len("PYTHONPATH=") :] if w.startswith("PYTHONPATH=") else w for w in command
        ]
    has_shell = os.path.basename(command[0]) in _SHELLS
    if has_shell and "-c" in command[:-1]:
        index = command.index("-c") + 1
        return [*command[:index], _keeping_hook(command[index]), *command[index + 1 :]]
    operands = (i for i, word in enumerate(command) if i and snapshot.locate(word))
    index = next(operands, 0) if has_shell else 0
    text = _replacement(snapshot, command[index])
    shebang = text.partition("\n")[0][2:].split() if text.startswith("#!") else []
    if not text or not (index or any(os.path.basename(word) in _SHELLS for word in shebang)):
        return command
    return [*(command[:index] or shebang), "-c", text, *command[index:]]


def _replacement(snapshot: Snapshot, name: str) -> str:
    """The text to run in place of a script, or "" if the file itself will do."""
    path = snapshot.locate(name)
    entry = path and snapshot.entry(path)
    if not entry or entry[0] < 0:
        return ""
    submitted = os.fsdecode(snapshot.content(entry))
    text = _keeping_hook(submitted)
    if snapshot.serve(path) is None and text == submitted:
        return ""
    for spelling in ("${BASH_SOURCE[0]}", "${BASH_SOURCE}", "$BASH_SOURCE"):  # unset under -c
        text = text.replace(spelling, "${0}")
    return text if len(os.fsencode(text)) <= _LONGEST_ARGUMENT else ""


def _keeping_hook(text: str) -> str:
    """`PYTHONPATH=src` would drop the start-up hook."""
    return re.sub(_OVERWRITES_PATH, 'PYTHONPATH="$ALIGHT_RUN_FOLDER/node.zip":', text)
