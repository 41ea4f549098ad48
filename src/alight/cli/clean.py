"""`alight clean`: free the space that environments and downloads take."""

import sys
from pathlib import Path

import click

from alight import api
from alight.cli.common import emit, json_option, site_option, yes_option
from alight.envs.clean import Item, find_items, forget_missing, remove
from alight.runs.listing import needed_paths, records
from alight.runs.watch import statuses
from alight.store import store_root
from alight.terminal import confirm, one_line, say
from alight.units import format_size


@click.command("clean")
@site_option
@click.option("-A", "--account", metavar="NAME", help="Whose project folder holds the store.")
@click.option("--dry-run", is_flag=True, help="Only show what would be freed.")
@yes_option
@json_option
def command(
    site: str | None, account: str | None, dry_run: bool, yes: bool | None, as_json: bool
) -> None:
    """Remove environments, downloads and caches that no queued or running job needs."""
    _, settings, here = api.context(site=site, account=account, yes=yes)
    store = store_root(here.work_area)
    items = _survey(store, here.name)
    spare = [item for item in items if not item.needed]
    if not as_json:
        for item in items:
            note = "  (in use, kept)" if item.needed else ""
            click.echo(one_line(f"{format_size(item.size):>8}  {item.kind:<13}  {item.path}{note}"))
    removed: list[Item] = []
    if spare and not dry_run and (settings.yes or sys.stdin.isatty()):
        confirm(f"Free {_total(spare)}? What is needed again is made again.", yes=settings.yes)
        # A job may have been submitted while the question stood.
        agreed = {item.path for item in spare}
        removed = [x for x in _survey(store, here.name) if x.path in agreed and not x.needed]
        for item in removed:
            remove(item)
        forget_missing(store)
    if as_json:
        sizes = {"spare": sum(x.size for x in spare), "freed": sum(x.size for x in removed)}
        emit({"items": items, **sizes})
    elif removed:
        say(f"Freed {_total(removed)}.")
    else:
        say(
            f"`alight clean --yes` frees {_total(spare)}." if spare else "There is nothing to free."
        )


def _survey(store: Path, site: str) -> list[Item]:
    runs = list(records())
    has_live_runs = any(
        status.is_open or (status.state == "unknown" and run.site != site)
        for run, status in zip(runs, statuses(runs), strict=True)
    )
    return find_items(store, needed_paths(), has_live_runs=has_live_runs)


def _total(items: list[Item]) -> str:
    return format_size(sum(item.size for item in items))
