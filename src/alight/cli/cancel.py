"""`alight cancel`."""

import click

from alight import api
from alight.cli.common import emit, json_option, run_argument
from alight.runs.report import brief
from alight.terminal import say


@click.command()
@run_argument(required=True)
@json_option
def command(run: str, *, as_json: bool) -> None:
    """End RUN: all its jobs, and any attempts still to come."""
    found = api.find(run)
    if found.cancel():
        if found.record.is_local:  # there is no scheduler to see it through
            found.wait()
        say(f"Cancelled run {found.id}.")
    else:
        say(f"Run {found.id} was already over: {found.state}.")
    if as_json:
        emit(brief(found.record, found.status()))
