"""`alight doctor`: check the login side, and with --job the compute nodes."""

from itertools import groupby
from typing import Any

import click

from alight import api
from alight.cli.common import emit, json_option, request_options
from alight.cli.show import table
from alight.doctor.login import check_login
from alight.doctor.report import Check, Rank, Trial
from alight.doctor.trial import plan_trial, run_trial
from alight.errors import AlightError, UsageError
from alight.terminal import one_line, say


@click.command()
@click.option("--job", is_flag=True, help="Also run a short job that tests the nodes.")
@request_options
@click.option("--ranks-per-node", metavar="N", help="Ranks on each node.")
@json_option
@click.pass_context
def command(ctx: click.Context, /, job: bool, as_json: bool, **flags: Any) -> None:
    """Check that this cluster, account and project are ready for jobs."""
    checks: list[Check] = []
    trial: Trial | None = None

    def add(check: Check) -> None:
        checks.append(check)
        if not as_json:
            click.echo(one_line(f"{check.status:8}{check.name:12}{check.detail}"))
            if check.fix:
                click.echo(one_line(f"{'':20}{check.fix}"))

    def is_well() -> bool:
        return all(check.status != "error" for check in checks)

    stage = "slurm"
    try:
        project, settings, site = api.context(None, **flags)
        add(Check("site", "ok", site.name + f" ({site.title})" * bool(site.title)))
        for check in check_login(project, settings, site):
            add(check)
        stage = "job"
        if job and is_well():
            trial, more = run_trial(plan_trial(project, settings, site, flags))
            for check in more:
                add(check)
        elif job:
            say("The test job was not submitted: correct the errors first.")
    except UsageError:
        raise
    except AlightError as error:
        add(Check(stage, "error", error.message, error.fix))
    if as_json:
        emit({"ok": is_well(), "checks": checks, "job": trial})
    elif trial and trial.ranks:
        click.echo()
        click.echo(table(("Rank", "Host", "Device", "CPUs", "torch"), [*map(_row, trial.ranks)]))
    ctx.exit(0 if is_well() else 1)


def _row(rank: Rank) -> tuple[str, ...]:
    runs = (
        [cpu for _, cpu in run] for _, run in groupby(enumerate(rank.cpus), lambda p: p[1] - p[0])
    )
    cpus = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    device = (rank.device or "-") + f" ({rank.visible})" * bool(rank.visible)
    return (
        str(rank.rank),
        rank.host,
        device,
        cpus,
        f"{rank.torch} ({rank.build})" if rank.torch else "-",
    )
