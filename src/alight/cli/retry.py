"""`alight retry`."""

from typing import Any

import click

from alight import api
from alight.cli.common import run_argument
from alight.cli.run import job_options, show_plan, start


@click.command()
@run_argument(required=True)
@click.option("--fresh", is_flag=True, help="Take the code and packages as they are now.")
@job_options
def command(
    run: str,
    *,
    fresh: bool,
    dry_run: bool,
    wait: bool,
    follow: bool | None,
    as_json: bool,
    **flags: Any,
) -> int:
    """Submit RUN again, with any options changed.

    It keeps its code, packages and exported variables. Of a sweep, only the points that did not
    complete are run.
    """
    if dry_run:
        from alight.runs.retry import plan_retry

        return show_plan(lambda: plan_retry(api.find(run), flags, fresh=fresh), as_json=as_json)
    return start(
        lambda: api.retry(run, fresh=fresh, **flags), wait=wait, follow=follow, as_json=as_json
    )
