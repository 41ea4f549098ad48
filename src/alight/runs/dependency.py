"""Turn `--dependency`, which may name runs, into what sbatch takes."""

import re
from pathlib import Path

from alight.errors import Finding, Refusal, UsageError, did_you_mean
from alight.runs.ledger import read_ledger
from alight.runs.listing import find
from alight.runs.record import Record
from alight.runs.run import Run
from alight.terminal import say

_KINDS = ("after", "afterany", "afterburstbuffer", "aftercorr", "afternotok", "afterok")


def resolve(typed: str, project: Path, *, wait_here: bool = False) -> str:
    """Empty if nothing is left to wait for. Without Slurm, `wait_here` does the waiting.

    Slurm forgets a job minutes after its end, so ended runs are judged here.
    """
    separator = "?" if "?" in typed else ","
    terms: list[str | Finding] = []
    kind = ""
    for term in map(str.strip, typed.split(separator)):
        if term == "singleton":
            terms.append(term)
            continue
        first, colon, rest = term.partition(":")
        if colon and first.lower() in _KINDS:
            kind, term = first.lower(), rest
        elif colon and (hint := did_you_mean(first, _KINDS)):
            raise UsageError(f"--dependency: {first!r} is no kind of dependency.", hint)
        for target in term.split(":"):
            # As in sbatch, a bare job id means "however it ends". A bare name means success.
            default = "afterany" if target.isdigit() else "afterok"
            terms.append(_resolve_one(kind or default, target, project, wait_here))
    impossible = [term for term in terms if isinstance(term, Finding)]
    if impossible and (separator == "," or len(impossible) == len(terms)):
        raise Refusal(*impossible)
    if separator == "?" and "" in terms:
        return ""
    return separator.join(term for term in terms if term and isinstance(term, str))


def _resolve_one(kind: str, target: str, project: Path, wait_here: bool) -> str | Finding:
    if re.fullmatch(r"\d+(_\d+)?(\+\d+)?", target) and not wait_here:
        return f"{kind}:{target}"
    record = find(target, project)
    if wait_here and kind != "after" and Run(record).status().is_open:
        say(f"Waiting for {record.name} ({record.id}) to end.")
        Run(record).wait()
    status = Run(record).status()
    if status.is_open:
        return "" if wait_here else _on_jobs(kind, record)
    is_ok = status.state == "completed"
    if (kind in ("afterok", "aftercorr") and not is_ok) or (kind == "afternotok" and is_ok):
        problem = f"This run could never start: {kind}:{target}, but {record.id} is {status.state}."
        return Finding("dependency-failed", "error", problem, "Retry that run first.")
    return ""


def _on_jobs(kind: str, record: Record) -> str | Finding:
    queued = read_ledger(record).queued
    if record.total_time or record.lanes or record.is_local or not queued:
        problem = f"Slurm cannot wait for {record.id}: its last job has no id yet."
        return Finding(
            "dependency-unknown", "error", problem, f"Use: alight wait {record.id} && ..."
        )
    return ":".join((kind, *queued))
