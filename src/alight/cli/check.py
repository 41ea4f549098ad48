"""`alight check`: lint sbatch scripts."""

import difflib
import os
import re
import sys
from pathlib import Path

import click

from alight.checks.lint import check_script, read_script, repair, write_script
from alight.cli.common import emit, json_option, site_option
from alight.errors import Finding, UsageError
from alight.project.layers import find_project, load_settings
from alight.sites.load import load_site, site_name
from alight.sites.schema import Site
from alight.slurm.command import SlurmError
from alight.terminal import one_line, printable, say
from alight.units import count


def _as_text(found: Finding) -> str:
    """The form that compilers use, which editors can jump through."""
    text = f"{found.file}:{found.line}: {found.severity}: {found.message} {found.fix}".rstrip()
    return one_line(f"{text} [{found.rule}]")


def _as_annotation(found: Finding) -> str:
    def escaped(text: object, special: str) -> str:
        return "".join(f"%{ord(c):02X}" if c in special else c for c in one_line(str(text)))

    level = "notice" if found.severity == "note" else found.severity
    place = f"file={escaped(found.file, '%:,')},line={found.line},title={found.rule}"
    return f"::{level} {place}::{escaped(f'{found.message} {found.fix}', '%')}"


_FORMATS = {"text": _as_text, "github": _as_annotation}


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@site_option
@click.option("--fix", is_flag=True, help="Make the safe repairs in the files.")
@click.option("--diff", is_flag=True, help="Show the safe repairs; change nothing.")
@click.option("--as-run", is_flag=True, help="Print the equivalent `alight run` line.")
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
@click.option("--batch-only", is_flag=True, help="Skip files that have no #SBATCH line.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_FORMATS)),
    default="text",
    help="How to print findings.",
)
@json_option
def command(
    files: tuple[Path, ...],
    site: str | None,
    fix: bool,
    diff: bool,
    as_run: bool,
    strict: bool,
    batch_only: bool,
    form: str,
    as_json: bool,
) -> int:
    """Find the faults in sbatch scripts, without running them. `-` reads standard input."""
    if fix + diff + as_run > 1 or (fix and Path("-") in files):
        raise UsageError("Use one of --fix, --diff and --as-run; --fix needs a file.")
    cluster = _site(site)
    sources = {path: read_script(path) for path in files}
    if batch_only:
        sources = {path: text for path, text in sources.items() if _is_batch(text)}
    findings: list[Finding] = []
    results: list[str] = []
    for path, source in sources.items():
        repaired = repair(source, path, cluster) if fix or diff else source
        if fix and repaired != source:
            write_script(path, source := repaired)
            say(f"Repaired {path}.")
        findings += check_script(source, path, cluster)
        if diff:
            results.append(_diff(path, source, repaired))
        elif as_run:
            from alight.checks.as_run import run_line

            results.append(run_line(source, path, site) + "\n")

    result = "".join(results)
    if as_json:
        emit(
            {"findings": findings} | ({"diff" if diff else "run": result} if diff or as_run else {})
        )
    else:
        for found in findings:
            click.echo(_FORMATS[form](found), err=diff or as_run)
        # A pipe gets the exact bytes, for `patch`.
        click.echo(printable(result) if sys.stdout.isatty() else os.fsencode(result), nl=False)
        severities = [found.severity for found in findings]
        tally = ", ".join(count(severities.count(each), each) for each in ("error", "warning"))
        where = f" for {cluster.name}" if cluster else ""
        say(f"{count(len(sources), 'file')}{where}: {tally}.")
    failing = ("error", "warning") if strict else ("error",)
    return int(any(found.severity in failing for found in findings))


def _is_batch(source: str) -> bool:
    """Also where the directives are miscased, pasted from a document, or saved as UTF-16."""
    return bool(re.search(r"#(SBATCH|sbatch)\s*[-\u2013]", source.replace("\0", "")))


def _site(asked: str | None) -> Site | None:
    """Away from a cluster, only a site that was named counts."""
    settings = load_settings(find_project(Path.cwd()), None, {"site": asked})
    try:
        site = load_site(site_name(settings.site))
    except SlurmError:
        say("Slurm does not answer, so no site's rules apply. Name one with --site.")
        return None
    return None if site.is_local else site


def _diff(path: Path, before: str, after: str) -> str:
    def lines(text: str) -> list[str]:
        *whole, rest = text.split("\n")
        return [line + "\n" for line in whole] + [rest + "\n\\ No newline at end of file\n"] * bool(
            rest
        )

    return "".join(difflib.unified_diff(lines(before), lines(after), str(path), str(path)))
