"""Prepare a plan, write its run folder, and hand it to Slurm or to this machine, exactly once."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from alight.assets import provide as assets
from alight.envs import provide as environments
from alight.errors import AlightError, Finding, Refusal, UsageError
from alight.node.secrets import mask
from alight.planning import succession
from alight.planning.plan import Plan
from alight.planning.script import array_range, render, render_enter
from alight.planning.summary import summary
from alight.project.snapshot import write_snapshot
from alight.runs import keys
from alight.runs.bundle import node_archive
from alight.runs.draft import assets_of
from alight.runs.ledger import note_queued, read_ledger
from alight.runs.record import RECORD, REQUEST, SCRIPT, Record, encode
from alight.runs.request import Request, StoredPoint, exported, split_secrets
from alight.runs.run import Run
from alight.sites.load import forget, require_here
from alight.sites.quota import require_writable
from alight.slurm import jobs
from alight.slurm.command import SlurmError
from alight.store import make_private
from alight.terminal import confirm, say, say_findings

SNAPSHOT, LOCK = "code.zip", "environment.lock"


def submit(plan: Plan, *, retry_of: Record | None = None, frozen: Path | None = None) -> Run:
    """`frozen` is the folder of an earlier run, whose code and packages this one uses again."""
    if earlier := keys.claimed_run():
        return earlier
    if plan.folder.exists():
        problem = f"This plan has been submitted already, as run {plan.id}."
        raise UsageError(problem, "To run it again, make a new plan or use alight.retry().")
    require_here(plan.site)
    _refuse_errors(plan.findings)
    say("\n".join(summary(plan)))
    require_writable([plan.folder.parent], plan.site)
    ceiling = plan.settings.max_cost
    if plan.cost and ceiling is not None and plan.cost.amount > ceiling:
        question = f"This can cost {plan.cost}, over your max_cost of {ceiling:g}. Submit it?"
        confirm(question, yes=plan.settings.yes)
    if plan.site.is_local and plan.settings.dependency:
        from alight.runs.dependency import resolve

        resolve(plan.settings.dependency, plan.project.root, wait_here=True)

    # The code is frozen first: the user may go on editing during a long build.
    draft = make_private(plan.folder.with_name(f".{plan.id}"))
    try:
        findings = _freeze(plan, draft, frozen)
        plan = _prepare(plan, frozen)
        _refuse_errors(findings := (*plan.findings, *findings))
        say_findings(findings)
        record = _record(plan, retry_of)
        _fill(draft, plan, record)
        draft.rename(plan.folder)
    except BaseException:
        _remove(draft)
        raise
    if winner := keys.claim(record):
        _remove(plan.folder)
        return winner
    (_start_here if plan.site.is_local else _send)(plan, record)
    return Run(record)


def _refuse_errors(findings: Iterable[Finding]) -> None:
    if any(found.severity == "error" for found in findings):
        raise Refusal(*findings)


def _freeze(plan: Plan, folder: Path, frozen: Path | None) -> tuple[Finding, ...]:
    if frozen and (frozen / SNAPSHOT).exists() and plan.settings.freeze:
        import shutil

        shutil.copy2(frozen / SNAPSHOT, folder)
        return ()
    return write_snapshot(plan.project, plan.command, plan.settings, folder / SNAPSHOT, plan.code)


def _prepare(plan: Plan, frozen: Path | None) -> Plan:
    lock = frozen / LOCK if frozen and (frozen / LOCK).exists() else None
    imports = plan.code.imports - {"alight", "alight_node"}  # the node code travels with the run
    environment = environments.provide(plan.env_spec, imports, lock=lock)
    _refuse_errors(environment.findings)
    inside = None if environment.build_command else partial(environments.local_command, environment)
    revealed = replace(plan.settings, variables=plan.settings.variables | plan.secrets)
    provision = assets.provide(assets_of(plan), plan.site, revealed, plan.project, inside)
    return replace(plan, environment=environment, provision=provision)


def _record(plan: Plan, retry_of: Record | None) -> Record:
    one, sweep, hourly = plan.allocation, plan.sweep, plan.job_allocation.hourly_cost
    record = Record(
        id=plan.id,
        name=plan.name,
        created=time.time(),
        site=plan.site.name,
        project=str(plan.project.root),
        cwd=str(plan.project.cwd),
        command=plan.command,
        launcher=plan.launch.name,
        partition=one.partition,
        account=one.account,
        qos=one.qos,
        nodes=one.nodes,
        gpus_per_node=one.gpus_per_node,
        tasks_per_node=one.tasks_per_node,
        ranks_per_node=plan.launch.ranks_per_node,
        cpus_per_task=one.cpus_per_task,
        memory=one.memory,
        time=one.time,
        total_time=plan.settings.total_time,
        hourly_cost=hourly.amount if hourly else None,
        cost_unit=hourly.unit if hourly else None,
        needs=(*plan.environment.needs, *plan.provision.needs, *plan.needs),
        retry_of=retry_of.id if retry_of else None,
    )
    if not sweep:
        return record
    arrays = [(0, sweep.jobs)] if plan.site.is_local else sweep.arrays()
    shape = {"pack": sweep.pack, "lanes": sweep.lanes, "arrays": tuple(arrays)}
    return replace(record, points=len(sweep.points), **shape)


def _fill(folder: Path, plan: Plan, record: Record) -> None:
    variables, secret_names = split_secrets(exported(os.environ))
    points = plan.sweep.points if plan.sweep else ()
    settings, env_spec = msgspec.to_builtins((plan.settings, plan.env_spec))
    withheld = tuple(key for key, value in settings.items() if _holds_secret(value))
    request = Request(
        label=plan.label,
        settings={key: value for key, value in settings.items() if key not in withheld},
        withheld=withheld,
        choice=msgspec.to_builtins(plan.choice),
        env_spec={} if _holds_secret(env_spec) else env_spec,
        points=tuple(StoredPoint(point.task, point.values) for point in points),
        variables=variables,
        secret_names=secret_names,
        attachments=tuple(plan.attachments),
    )
    files: dict[str, str | bytes] = {
        **plan.environment.files,
        **plan.attachments,
        **({succession.POINTS_FILE: succession.points_file(plan)} if points else {}),
        "node.zip": node_archive(),
        "enter.sh": render_enter(plan),
        SCRIPT: render(plan),
        REQUEST: encode(request),
        RECORD: encode(record),
    }
    for name, content in files.items():
        (folder / name).write_bytes(os.fsencode(content))


def _holds_secret(value: object) -> bool:
    return mask(text := encode(value)) != text


def _remove(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)


def _start_here(plan: Plan, record: Record) -> None:
    limits = (record.points, plan.settings.max_running or 1, record.time, record.total_time)
    runner = [sys.executable, "-I", "-S", f"{plan.folder}/node.zip", "local", str(plan.folder)]
    runner += [str(limit or 0) for limit in limits]
    env = exported(os.environ) | plan.secrets | {"ALIGHT_TOOL_PYTHON": sys.executable}
    detached = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
    pid = os.posix_spawn(runner[0], runner, env, file_actions=detached, setsid=True)
    try:
        note_queued(record, str(pid), record.arrays[0])
    except OSError:
        os.kill(pid, signal.SIGKILL)
        _withdraw(record)
        raise


def _send(plan: Plan, record: Record) -> None:
    env = exported(os.environ) | plan.secrets
    after = [d.value or "" for d in plan.passed if d.option == "dependency"]
    try:
        if plan.environment.build_command:
            from alight.runs.build_job import queue_build

            after.append(f"afterok:{queue_build(plan, plan.folder, env)}")
        for array in record.arrays:
            options = [f"--dependency={','.join(after)}", "--kill-on-invalid-dep=yes"] * bool(after)
            options += [f"--array={array_range(plan, array[1])}"] * bool(plan.sweep)
            job = _send_once(record, array, options, env)
            if plan.settings.max_running and not record.lanes:  # Slurm's cap is for one array
                after = [*(term for term in after if term[:9] != "afterany:"), f"afterany:{job}"]
    except OSError:  # a job that cannot be recorded could not write its log either
        _withdraw(record, has_jobs=True)
        raise
    except SlurmError as error:
        if _may_have_acted(error):
            raise
        has_jobs = bool(read_ledger(record).queued or plan.environment.build_command)
        if has_jobs and error.never_connected:  # so they cannot be cancelled either
            problem = f"{error.message}\nOnly a part of run {record.id} was submitted."
            fix = f"Once that part is over or cancelled, `alight retry {record.id}` runs the rest."
            raise AlightError(problem, fix) from None
        _withdraw(record, has_jobs=has_jobs)
        if error.never_connected:
            raise AlightError(error.message, f"Nothing was submitted. {error.fix}") from None
        forget()  # what we knew about the cluster may be why
        fix = "Nothing was submitted. `alight site show` lists the partitions, limits and accounts."
        raise AlightError(f"Slurm refused the job. {error.stderr.strip()}", fix) from None


def _may_have_acted(error: SlurmError) -> bool:
    return not (error.answered or error.never_connected)


def _withdraw(record: Record, *, has_jobs: bool = False) -> None:
    """Undo a submission. Without its folder, a job that Slurm still starts can run nothing."""
    if has_jobs:
        with contextlib.suppress(AlightError, OSError):
            Run(record).cancel()
    keys.release()
    _remove(record.folder)


def _send_once(
    record: Record, array: tuple[int, int], options: list[str], env: dict[str, str]
) -> str:
    """Where sbatch's answer is lost, the job is looked for. It is never sent again."""
    try:
        job = jobs.submit(record.folder / SCRIPT, options, [str(array[0])] * bool(array[0]), env)
        note_queued(record, job, array)
        return job
    except (SlurmError, KeyboardInterrupt) as error:
        if isinstance(error, SlurmError) and not _may_have_acted(error):
            raise
        say(f"sbatch gave no answer. Looking for run {record.id} in the queue.")
        found = _look_for(record, array)
        if found and isinstance(error, SlurmError):
            return found
        outcome = f"was submitted, as job {found}" if found else "may still reach the queue"
        advice = f"Do not submit it again before `alight status {record.id}` shows its state."
        if isinstance(error, KeyboardInterrupt):
            say(f"Run {record.id} {outcome}. To end it: alight cancel {record.id}")
            raise
        raise AlightError(f"{error.message}\nRun {record.id} {outcome}.", advice) from None


def _look_for(record: Record, array: tuple[int, int]) -> str | None:
    for pause in (0, 1, 2):
        time.sleep(pause)
        Run(record).status()  # enters any job that Slurm has for this run
        for job, queued in read_ledger(record).queued.items():
            if (queued.attempt, queued.offset, queued.size) == (1, *array):
                return job
    return None
