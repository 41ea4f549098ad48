"""Directives that are each valid, but conflict or ask for something unlikely."""

import re
from collections.abc import Iterator

from alight.checks.header import Directive
from alight.checks.layout import wants_gpus
from alight.checks.rule import Problem, rule
from alight.checks.script import Script
from alight.checks.values import count, gpu_count, gres_gpus, ranges, seconds, size
from alight.units import MIB, format_time

_EXCLUSIVE = (
    ("cpus-per-task", "cpus-per-gpu"),
    ("ntasks-per-gpu", "gpus-per-task"),
    ("ntasks-per-gpu", "gpus-per-socket"),
    ("ntasks-per-gpu", "ntasks-per-node"),
    ("core-spec", "thread-spec"),
)
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
# Megabytes, by whether the number is bare and whether the job has GPUs.
_TOO_LITTLE = {(True, True): 512, (True, False): 256, (False, True): 128, (False, False): 0}
_USUAL_HOURS = {4, 6, 8, 12, 16, 18, 23, 24, 36, 47, 48, 72, 96}


def _components(script: Script) -> Iterator[dict[str, Directive]]:
    return ({each.name: each for each in part} for part in script.header.components)


def _both(given: dict[str, Directive], names: tuple[str, ...]) -> tuple[int, str] | None:
    """The later line and the names, if several of these options are given."""
    present = [name for name in names if name in given]
    listed = " and ".join(f"--{name}" for name in present)
    return (max(given[name].line for name in present), listed) if present[1:] else None


@rule("error")
def conflicting_memory(script: Script) -> Iterator[Problem]:
    """Only one of `--mem`, `--mem-per-cpu` and `--mem-per-gpu` may be given."""
    for given in _components(script):
        if both := _both(given, _MEMORY):
            message = f"{both[1]} exclude each other, so sbatch rejects the script."
            yield Problem(both[0], message, "Keep one of them.")


@rule("error")
def conflicting_options(script: Script) -> Iterator[Problem]:
    """Two options exclude each other, or one needs another that is missing."""
    for given in _components(script):
        for both in filter(None, (_both(given, pair) for pair in _EXCLUSIVE)):
            message = f"{both[1]} exclude each other, so sbatch rejects the script."
            yield Problem(both[0], message, "Keep one of them.")
        if both := _both(given, ("exclusive", "oversubscribe")):
            message = f"{both[1]} contradict each other; current Slurm rejects the script."
            yield Problem(both[0], message, "Keep one of them.", (), "warning")
        if "array" in given and given["array"].value and script.header.components[1:]:
            yield Problem(
                given["array"].line, "A heterogeneous job cannot be an array.", "Drop one."
            )
        if "time" in given and (least := given.get("time-min")):
            if _minutes(least.value) > (_minutes(given["time"].value) or float("inf")):
                yield Problem(least.line, "--time-min is more than --time.", "Lower it.")
        options = {name: each.value or "" for name, each in given.items()}
        if "mem-per-gpu" in given and not wants_gpus(options):
            # Some sites add the GPUs themselves, by partition.
            message = "sbatch rejects --mem-per-gpu in a job that asks for no GPU."
            severity = "warning" if "partition" in given else None
            yield Problem(
                given["mem-per-gpu"].line, message, "Add --gpus, or use --mem.", (), severity
            )
        if "gpus-per-socket" in given and "sockets-per-node" not in given:
            message = "sbatch rejects --gpus-per-socket without --sockets-per-node."
            yield Problem(given["gpus-per-socket"].line, message, "Use --gpus-per-node.")


def _minutes(text: str | None) -> int:
    return -(-(seconds(text) or 0) // 60)


@rule("error")
def task_count_conflict(script: Script) -> Iterator[Problem]:
    """`--nodes`, `--ntasks` and `--ntasks-per-node` do not add up."""
    for given in _components(script):
        value = {name: each.value for name, each in given.items()}
        tasks, per_node = count(value.get("ntasks")), count(value.get("ntasks-per-node"))
        if not tasks or not (spans := ranges(value.get("nodes") or "")):
            continue
        least, most, line = spans[0][0], spans[-1][1], given["ntasks"].line
        if per_node and tasks > most * per_node > 0:
            message = (
                f"{tasks} tasks do not fit {most} x {per_node} per node, so the job is rejected."
            )
            yield Problem(line, message, "Remove --ntasks: the other two determine it.")
        elif tasks < least:
            message = (
                f"With only {tasks} in --ntasks, sbatch cuts the job from {least} nodes to {tasks}."
            )
            yield Problem(line, message, "Use --ntasks-per-node instead.", (), "warning")
        elif per_node and tasks < least * per_node:
            message = f"--ntasks wins, so {tasks} tasks start and not {least} x {per_node}."
            yield Problem(line, message, "Remove one of the two.", (), "warning")


@rule("error")
def gpu_count_conflict(script: Script) -> Iterator[Problem]:
    """The GPU options disagree with each other, or with the counts of nodes and tasks."""
    for given in _components(script):
        if reason := _gpu_conflict({name: each.value or "" for name, each in given.items()}):
            line = max(
                each.line for name, each in given.items() if name.startswith(("gpus", "gres"))
            )
            fix = "State --nodes, --ntasks-per-node and one of --gpus-per-node or --gres."
            yield Problem(line, f"{reason}, so sbatch rejects the script.", fix)


def _gpu_conflict(value: dict[str, str]) -> str | None:
    specs = (value.get("gpus"), gres_gpus(value.get("gres")) or value.get("gpus-per-node"))
    specs_and_task = (*specs, value.get("gpus-per-task"))
    total, per_node, per_task = map(gpu_count, specs_and_task)
    kinds = {
        spec.rstrip("0123456789").rstrip(":") for spec in specs_and_task if spec and gpu_count(spec)
    }
    if len(kinds) > 1:
        return "Some GPU options name a type and some do not" if "" in kinds else None
    tasks, tasks_per_node = count(value.get("ntasks")), count(value.get("ntasks-per-node"))
    least, most = (ranges(value.get("nodes", "")) or [(0, 0)])[0]
    if tasks:
        least, most = min(least, tasks), min(most, tasks)
    elif least and least == most and tasks_per_node:
        tasks = least * tasks_per_node
    if total and per_task and (total % per_task or (tasks and tasks * per_task != total)):
        return f"{total} GPUs in all are not {per_task} for each task"
    if per_node and per_task:
        if per_node % per_task or (tasks_per_node and tasks_per_node * per_task != per_node):
            return f"{per_node} GPUs on a node are not {per_task} for each of its tasks"
        if tasks and most and tasks * per_task > per_node * most:
            return f"{tasks} tasks of {per_task} need more than {per_node} GPUs on each node"
    if (
        total
        and per_node
        and (total % per_node or (most and not least <= total // per_node <= most))
    ):
        return f"{total} GPUs in all are not {per_node} on each node"
    if total and total < least:
        return f"--gpus is the job's total, and {total} cannot cover {least} nodes"
    if per_task and not (total or value.keys() & {"ntasks", "ntasks-per-node", "nodes"}):
        return "--gpus-per-task needs a number of tasks"
    return None


@rule("warning")
def mixed_gpu_options(script: Script) -> Iterator[Problem]:
    """GPUs are requested with both `--gres` and a `--gpus` option."""
    for given in _components(script):
        if "gres" in given and gres_gpus(given["gres"].value):
            for other in ("gpus", "gpus-per-node", "gpus-per-task"):
                if both := _both(given, ("gres", other)):
                    fate = "Slurm 26.05 rejects" if other == "gpus-per-node" else "sites may reject"
                    message = f"{both[1]} both ask for GPUs, which {fate}."
                    yield Problem(both[0], message, "Keep one of them.")


@rule("warning")
def repeated_option(script: Script) -> Iterator[Problem]:
    """An option is given twice with different values; only the last counts."""
    for component in script.header.components:
        seen: dict[str, Directive] = {}
        for each in component:
            if each.name and (first := seen.get(each.name)) and first.value != each.value:
                message = f"This replaces --{each.name}={first.value or ''} from line {first.line}."
                listing = each.name in ("gres", "mail-type", "exclude", "export", "partition")
                yield Problem(
                    each.line, message, "Join them with a comma." if listing else "Remove one."
                )
            seen[each.name] = each


@rule("warning")
def memory_without_unit(script: Script) -> Iterator[Problem]:
    """A bare number is megabytes, and this one is too small for a program to start."""
    for each in script.header.directives:
        number = (size(each.value) or 0) // MIB
        bare, gpus = (each.value or "").isdigit(), wants_gpus(script.options)
        small = _TOO_LITTLE[bare, gpus] // (8 if each.name == "mem-per-cpu" else 1)
        if each.name in _MEMORY and 0 < number <= small:
            message = f"--{each.name}={each.value} is {number} megabytes: the job will run out."
            yield Problem(each.line, message, f"Did you mean --{each.name}={number}G?")


@rule("warning")
def time_in_minutes(script: Script) -> Iterator[Problem]:
    """`--time=24:00` and `--time=24` are 24 minutes. Where hours are unlikely, this is a note."""
    for each in script.header.directives:
        found = re.fullmatch(r"(\d{1,3})(:[0-5]\d)?", each.value or "")
        if each.name != "time" or not found or not (limit := seconds(found[0])):
            continue
        comment = script.lines[each.line - 1][1:].partition("#")[2].lower()
        if re.search(r"min|mm:ss", comment) and "hour" not in comment:
            continue
        likely = int(found[1]) in _USUAL_HOURS or re.search(r"hours?\b|\d ?h(rs?)?\b", comment)
        if likely or found[2]:
            message = f"--time={found[0]} is {format_time(limit)}: the first number is minutes."
            fix = f"For hours, write {found[1]}{found[2] or ':00'}:00."
            yield Problem(each.line, message, fix, (), None if likely else "note")
