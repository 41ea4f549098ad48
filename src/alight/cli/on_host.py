"""Turn a command line into an errand for a host."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from alight.cli.command_line import CommandLine
from alight.errors import UsageError
from alight.project.layers import Project
from alight.project.settings import Settings
from alight.remote.dispatch import Errand, dispatch
from alight.remote.memory import Place

if TYPE_CHECKING:
    from alight.remote.upload import Upload

_ONLY_LOOKING = ("status", "logs", "wait", "why", "usage", "cancel")
_SUBMITTING = ("run", "retry", "shell", "jupyter", "doctor")
_NEEDING_PROJECT = ("run", "retry", "shell", "jupyter", "env", "fetch", "check")
# Settings that describe the laptop. Any other ALIGHT_ setting is as good as a flag.
_LAPTOP_SETTINGS = ("site", "host", "host_folder", "send", "send_env", "env", "image")


def run_on_host(line: CommandLine, project: Project, settings: Settings, place: Place) -> int:
    if os.fsencode(project.root) != place.root:  # the run belongs to another project
        root = Path(os.fsdecode(place.root))
        project = Project(root, root)
    line.drop_unless_known("--yes", "-y")
    entering = line.name == "shell" and not line.has("--ssh-config")
    errand = Errand(
        place=place,
        arguments=_portable(line, project),
        cwd=os.fsencode(project.cwd.relative_to(project.root)),
        variables=_variables([*settings.send_env, *line.own["--send-env"]]),
        only_looks=line.name in _ONLY_LOOKING,
        submits=line.name in _SUBMITTING and not line.has("--dry-run"),
        interactive=entering or line.name == "env exec" or line.has("--pty") or _reads_input(line),
    )
    upload = _upload(line, project, settings, place)
    if line.name == "jupyter" and not line.has("--install-kernel"):
        from alight.cli.jupyter import from_laptop

        return from_laptop(errand, upload)
    if line.name == "shell" and line.has("--ssh-config"):
        from alight.cli.shell import ssh_config_from_laptop

        return ssh_config_from_laptop(errand, upload)
    return dispatch(errand, upload)


def _portable(line: CommandLine, project: Project) -> list[str]:
    """Files that alight itself reads are named as the host will find them."""
    inside = [word for word in _subjects(line) if word.startswith(f"{project.root}/")]
    return [os.path.relpath(word, project.cwd) if word in inside else word for word in line.rest]


def _subjects(line: CommandLine) -> list[str]:
    return line.arguments if line.name == "check" else [line.options.get("--log", "")]


def _reads_input(line: CommandLine) -> bool:
    return line.name in ("check", "why") and "-" in line.rest


def _variables(named: list[str]) -> dict[str, str]:
    if unset := [name for name in named if name not in os.environ]:
        name = unset[0].partition("=")[0]
        raise UsageError(f"--send-env: {name} is not set here.", "Export it, and give its name.")
    keys = (key for key in Settings.__struct_fields__ if key not in _LAPTOP_SETTINGS)
    names = ["TERM", "NO_COLOR", *(f"ALIGHT_{key.upper()}" for key in keys), *named]
    return {name: os.environ[name] for name in names if name in os.environ}


def _upload(
    line: CommandLine, project: Project, settings: Settings, place: Place
) -> "Upload | None":
    needed = line.name.partition(" ")[0] in _NEEDING_PROJECT or line.has("--log")
    if not (needed or line.own["--send"] or line.own["--replace"]) or not project.root.is_dir():
        return None
    from alight.remote.selection import named_paths, within
    from alight.remote.upload import Upload

    named = named_paths(project, line.own["--send"], project.cwd)
    replace = named_paths(project, line.own["--replace"], project.cwd)
    # A setting is shared, and not everybody has every file.
    implied = [within(project, word, project.root) for word in settings.send]
    implied += [within(project, word, project.cwd) for word in _subjects(line)]
    upload = Upload(project, place, named={*named, *filter(None, implied)}, replace=replace)
    upload.traffic.named |= named
    upload.scan(yes=settings.yes or line.has("--yes", "-y"))
    upload.note_omissions(line.arguments)
    return upload
