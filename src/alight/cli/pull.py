"""`alight pull`: copy results to the laptop."""

import os
from pathlib import Path

import click

from alight.cli.common import emit, json_option, yes_option
from alight.errors import UsageError
from alight.project.layers import find_project, load_settings
from alight.terminal import one_line, say
from alight.units import count, format_size


@click.command()
@click.argument("words", nargs=-1, metavar="[RUN] [PATH...]")
@click.option("--host", metavar="SSH_NAME", help="The cluster; by default, the run's.")
@json_option
@yes_option
def command(words: tuple[str, ...], host: str | None, as_json: bool, yes: bool | None) -> None:
    """Copy a run's logs and what it wrote, or the named paths, from a host into this project.

    Files that are newer here are left alone.
    """
    from alight.remote.download import pull
    from alight.remote.route import choose_place
    from alight.remote.selection import portable

    project = find_project(Path.cwd())
    settings = load_settings(project, None, {"yes": yes})
    default = None if settings.host == "local" else settings.host
    for run in dict.fromkeys([*words[:1], None]):  # the first word may be a path
        place = choose_place(
            project, settings.host_folder, asked=host, default=None, about_run=True, run=run
        )
        if place:
            break
    else:
        place = choose_place(project, settings.host_folder, asked=default, default=None)
    if not place:
        raise UsageError(
            "This project has no run on another machine, so there is nothing to pull.",
            "Run `alight pull` on the laptop, with --host NAME if the run was started elsewhere.",
        )
    own = place.root == os.fsencode(project.root)
    cwd = os.fsencode(project.cwd.relative_to(project.root)) if own else b"."
    pulled = pull(place, [portable(project, word) for word in words], cwd, yes=settings.yes)
    for path in pulled.kept:
        say(f"warning: {one_line(path)} is newer here, so it was left alone.")
    for path in pulled.set_aside:
        say(f"note: the older file that was in the way is now {one_line(path)}")
    if as_json:
        return emit(pulled)
    for path in pulled.files:
        click.echo(one_line(os.path.relpath(Path(os.fsdecode(place.root), path))))
    amount = f"{count(len(pulled.files), 'file')} ({format_size(pulled.bytes)})"
    return say(f"Pulled {amount} from {place.host}." if pulled.files else "Nothing new to pull.")
