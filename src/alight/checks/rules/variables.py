"""Variables that do not hold, or do not reach, what the script expects."""

import re
from collections import Counter
from collections.abc import Iterator

from alight.checks.commands import LAUNCHERS
from alight.checks.rule import Problem, rule
from alight.checks.script import Script
from alight.checks.spelling import slip_of
from alight.checks.variable_names import WELL_KNOWN, meant_variable

# Slurm sets each of these only if the job has one of the options.
_SET_BY = {
    "SLURM_ARRAY_TASK_ID": ("array",),
    "SLURM_CPUS_PER_TASK": ("cpus-per-task", "tres-per-task"),
    "SLURM_GPUS": ("gpus",),
    "SLURM_GPUS_PER_NODE": ("gpus-per-node",),
    "SLURM_GPUS_PER_TASK": ("gpus-per-task", "tres-per-task"),
    "SLURM_NTASKS_PER_NODE": ("ntasks-per-node",),
}
_ONLY_IN_STEPS = {"SLURM_LAUNCH_NODE_IPADDR", "SLURM_STEP_NODELIST", "SLURM_STEP_GPUS"}
# These are nearly always exported already, and an assignment keeps that.
_INHERITED = {"PATH", "HOME", "USER", "TMPDIR", "SCRATCH", "PYTHONPATH", "LD_LIBRARY_PATH"}


def _mentions(script: Script) -> Counter[str]:
    """How often each name is used as a value, be it in a string that we did not follow."""
    return Counter(re.findall(r"\$[{(!#]*(\w+)", script.text))


@rule("warning")
def misspelt_variable(script: Script) -> Iterator[Problem]:
    """A name is one slip from a well-known variable, or from one that the script sets."""
    used = _mentions(script)
    assigned = {each.name: each for each in reversed(script.trace.assignments)}
    for name, each in assigned.items():
        meant = meant_variable(name)
        own = name in used and (name not in script.trace.exported or name == "PYTHON_PATH")
        if meant and meant not in assigned and not own and not (name in used and "SLURM" in name):
            if name not in used or not meant.startswith(("MASTER", "WORLD", "NODE", "LOCAL")):
                message = f"Nothing reads {name}, so setting it has no effect."
                yield Problem(script.locate(each, name), message, f"Did you mean {meant}?")
    unused = [name for name in assigned if name not in used and len(name) > 5][:200]
    for read in {each.name: each for each in reversed(script.trace.reads)}.values():
        name = read.name
        if name in assigned or name in WELL_KNOWN or (read.guarded and "SLURM" not in name):
            continue
        meant = meant_variable(name)
        if not meant and not script.sources_before(read.line) and not name[-1].isdigit():
            meant = slip_of(name, unused)
        if meant:
            message = f"Nothing sets {name}, so it is empty here."
            yield Problem(script.locate(read, name), message, f"Did you mean {meant}?")


@rule("warning")
def unset_slurm_variable(script: Script) -> Iterator[Problem]:
    """Slurm sets this variable only with an option that the header lacks, or only inside a step."""
    assigned = {each.name for each in script.trace.assignments}
    reads = [read for read in script.trace.reads if not read.guarded and read.name not in assigned]
    for name, read in {each.name: each for each in reversed(reads)}.items():
        in_task = read.within and read.within.step
        if name in _ONLY_IN_STEPS and not in_task and script.options:
            message = f"${name} is empty in the batch shell: Slurm sets it only in srun's tasks."
            fix = 'For the first node, use $(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -1).'
            yield Problem(script.locate(read, name), message, fix)
        options = _SET_BY.get(name, ())
        if not options or not script.is_plain or script.options.keys() & options or in_task:
            continue
        # A mention of the option, or a test of the variable, says that it is given on submission.
        if not re.search(
            rf"--{options[0]}\b(?!-)|sbatch .*-[acG]\b|(-[zn] \"?\$\{{?|\{{){name}[\"}}]?[ :+-]",
            script.text,
        ):
            message = f"${name} is empty unless the job is given --{options[0]}."
            other = ", or use $SLURM_GPUS_ON_NODE" if "GPUS" in name else ""
            yield Problem(script.locate(read, name), message, f"Add #SBATCH --{options[0]}{other}.")


@rule("warning")
def unexported_variable(script: Script) -> Iterator[Problem]:
    """A variable is set without `export`, so the task or library that needs it never sees it."""
    trace = script.trace
    for read in {each.name: each for each in trace.reads if each.unexported}.values():
        if read.name not in _INHERITED and read.name.isidentifier() and not read.guarded:
            message = f"{read.name} is not exported, so it is empty in the shell that runs this."
            yield Problem(script.locate(read, read.name), message, f"Add `export {read.name}`.")
    if script.sources_before(len(script.lines) + 1):
        return
    used = _mentions(script)
    printed = Counter(
        re.findall(r"\$\{?(\w+)", "\n".join(re.findall(r"(?m)^\s*echo .*", script.text)))
    )
    for name, each in {each.name: each for each in trace.assignments}.items():
        idle = name not in trace.exported and used[name] == printed[name] and name not in _INHERITED
        for_launcher = name.startswith(("MASTER", "WORLD", "NODE", "LOCAL")) and script.named(
            *LAUNCHERS
        )
        if idle and name in WELL_KNOWN and not name.startswith("SLURM") and not for_launcher:
            message = f"{name} is not exported, so no program sees it."
            yield Problem(script.locate(each, name), message, f"Write `export {name}=...`.")
