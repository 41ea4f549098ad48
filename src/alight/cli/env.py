"""`alight env`: build, enter and check the project's environment."""

import os
import signal
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from alight import api
from alight.cli.common import (
    emit,
    environment_options,
    json_option,
    options,
    say_findings,
    site_option,
)
from alight.envs.choose import choose, find_source
from alight.envs.environment import EnvSpec
from alight.envs.provide import local_command, provide
from alight.errors import AlightError, Refusal
from alight.plan.fit import fit
from alight.project.settings import Settings
from alight.sites.schema import Hardware, Site
from alight.terminal import one_line, printable, say

_target_options = options(
    site_option,
    click.option("-G", "--gpus", metavar="[TYPE:]N", help="The GPUs to build for; 0 for none."),
    click.option("-p", "--partition", metavar="NAME", help="The partition to build for."),
    environment_options,
)


def _hardware(settings: Settings, site: Site) -> Hardware:
    """Unless told otherwise, a cluster's environment is for its GPUs."""
    if settings.gpus is None and settings.gpus_per_node is None and not site.is_local:
        try:
            return fit(replace(settings, gpus_per_node=1), site, "per-node").hardware
        except Refusal:
            pass
    return fit(settings, site, "per-node").hardware


def _choose(flags: dict[str, Any], script: Path | None = None) -> tuple[EnvSpec, Path | None]:
    """The environment, and the file that lists the project's packages."""
    project, settings, site = api.context(Path.cwd(), **flags)
    spec = choose(project, settings, site, _hardware(settings, site), script)
    return spec, find_source(project, settings, script)


@click.group("env")
def command() -> None:
    """Build, enter and check the project's environment."""


@command.command()
@_target_options
@click.option("--upgrade", is_flag=True, help="Take the newest releases that the project allows.")
@json_option
def build(upgrade: bool, as_json: bool, **flags: Any) -> None:
    """Build the environment as one file, unless it is there already."""
    spec, _ = _choose(flags)
    environment = provide(spec, upgrade=upgrade)
    reused = environment.reused
    if environment.build_command:
        api.build_in_job(environment, **flags)
        environment = provide(spec)
    say_findings(environment.findings)
    if as_json:
        emit({"path": environment.path, "reused": reused, "description": environment.description})
    else:
        say(f"{'Ready' if reused else 'Built'}: {environment.description}")
        click.echo(printable(environment.path or ""))


@command.command("exec", context_settings={"allow_interspersed_args": False})
@_target_options
@click.argument("words", metavar="COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def execute(words: tuple[str, ...], **flags: Any) -> None:
    """Run a command inside the environment, on this machine."""
    is_script = words[0].endswith(".py")
    script = next((Path(word) for word in words[:2] if word.endswith(".py")), None)
    spec, _ = _choose(flags, script)
    if spec.arch:
        fix = "Use `alight shell`, or a login node of that architecture."
        raise AlightError(f"The environment is for {spec.arch} nodes and cannot run here.", fix)
    environment = provide(spec)
    if environment.build_command:
        api.build_in_job(environment, **flags)
    python = ["python"] if is_script or words[0] == "-m" else []
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and an exec would pass that on
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp("bash", local_command(environment, [*python, *words]))


@command.command()
@_target_options
@json_option
@click.pass_context
def check(ctx: click.Context, as_json: bool, **flags: Any) -> None:
    """Say whether each requirement is met, and by which layer.

    With --python, say which requirements have no release for that version.
    """
    python = flags.pop("python")
    spec, source = _choose(flags)
    if python:
        spec = replace(spec, source=str(source) if source else None)
        ctx.exit(0 if _check_python(spec, python.strip(), as_json) else 1)
    from alight.envs.verify import verify

    report = verify(spec, source)
    if as_json:
        emit(report)
    else:
        rows = [
            (x.requirement, x.status, x.version or "", x.layer or "") for x in report.requirements
        ]
        _table([("Requirement", "Status", "Version", "From"), *rows] if rows else [])
        click.echo(f"Python {report.python or 'unknown'}")
        if report.torch:
            verdict = "fits" if report.torch_fits else "does not fit"
            click.echo(
                f"torch is a {report.torch} build"
                + f", which {verdict} the GPUs" * bool(spec.vendor)
            )
        say_findings(report.findings)
    ctx.exit(0 if report.ok else 1)


def _check_python(spec: EnvSpec, python: str, as_json: bool) -> bool:
    from alight.envs.pythons import check_python

    say("Asking the package index")
    report = check_python(spec, python)
    if as_json:
        emit(report)
        return report.works
    meanings = {
        "no release": f"no release for Python {python}",
        "source only": f"no wheel for Python {python}; it would have to be compiled",
        "conflict": "",
    }
    _table([(found.detail, meanings[found.status]) for found in report.obstacles])
    click.echo(f"Python {python} {'works' if report.works else 'does not work'}.")
    newest = report.newest
    click.echo(f"The newest that works is {newest}." if newest else "No version from 3.8 on works.")
    return report.works


def _table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo(one_line("  ".join(map(str.ljust, row, widths)).rstrip()))
