"""Nodes, tasks and processes: what the commands start against what the header asks for."""

import re
from collections.abc import Iterator

from alight.checks.commands import LAUNCHERS, SHELLS, flag, srun_options
from alight.checks.launchers import launchers, programs
from alight.checks.layout import job_layout
from alight.checks.rule import Problem, rule, unless
from alight.checks.script import Script
from alight.checks.trace import STEPS, known
from alight.checks.values import count
from alight.units import count as counted

# Ways to reach the other nodes, or code that may hold one.
_REMOTE = {
    *STEPS,
    *SHELLS,
    "ssh",
    "pdsh",
    "parallel",
    "ray",
    "horovodrun",
    "ibrun",
    "aprun",
    "eval",
}
_MAY_SPREAD = r"(?i)srun|hostfile|nodelist|\bray\b|dask|submitit|nemo.?run|snakemake|mpi"
_LIGHTNING_NODES = ("trainer.num_nodes", "num_nodes")


def _starts_steps(script: Script) -> bool:
    unseen = any(not known(c.name) or c.name.endswith(".sh") for c in script.trace.calls)
    return unseen or bool(script.named(*_REMOTE))


def _devices(script: Script, gpus: int) -> int:
    """The most devices that programs may see on so many GPUs: Intel's have two tiles."""
    if script.site and script.site.node_types:
        return gpus * max(each.devices_per_gpu for each in script.site.node_types.values())
    return gpus * (2 if re.search(r"(?i)xpu|\bZE_|oneapi|\bCCL_", script.text) else 1)


@rule("error")
def multi_node_no_launcher(script: Script) -> Iterator[Problem]:
    """The job has several nodes, but without `srun` its command starts only on the first."""
    nodes = script.layout.nodes or 0
    if nodes < 2 or _starts_steps(script):
        return
    for each in launchers(script):
        if each.call.name != "deepspeed" and each.node_range and each.node_range[0] > 1:
            message = f"{each.call.name} starts on the first node only, and waits for the others."
            fix = "Put srun before it, with one task per node."
            yield Problem(each.call.line, message, fix, (), unless(each.complete))
            return
    work = [c for c in script.named("python", *LAUNCHERS) if not c.captured and "-c" not in c.words]
    if work and not re.search(_MAY_SPREAD, script.trace.show(" ".join(work[-1].words))):
        message = (
            f"This runs on the first node only; {counted(nodes - 1, 'other')} will stand idle."
        )
        yield Problem(
            work[-1].line, message, "Put srun before it, or ask for one node.", (), "warning"
        )


@rule("error")
def launcher_per_gpu_task(script: Script) -> Iterator[Problem]:
    """srun starts several launchers on each node, and each of them starts a worker for every GPU."""
    for each in launchers(script):
        copies, gpus, name = (
            each.layout.tasks_per_node or 0,
            each.layout.gpus_per_node,
            each.call.name,
        )
        workers = each.per_node
        if name != "torchrun" and not each.processes:
            workers = each.layout.visible_gpus if name != "mammoth_train" else gpus
        elif each.processes and each.processes.value in ("gpu", "auto"):
            workers = each.layout.visible_gpus
        if (
            copies < 2
            or not workers
            or workers < 2
            or (gpus and copies * workers <= _devices(script, gpus))
        ):
            continue
        message = (
            f"srun starts {name} {copies} times on each node, and each starts {workers} workers."
        )
        fix = "Use --ntasks-per-node=1, and give that task all the node's CPUs."
        yield Problem(each.call.line, message, fix, (), unless(gpus and each.per_node))


@rule("error")
def nnodes_mismatch(script: Script) -> Iterator[Problem]:
    """The launcher expects another number of nodes than it is started on."""
    fix = "Pass it $SLURM_JOB_NUM_NODES."
    for each in launchers(script):
        call, name = each.call, each.call.name
        nodes = each.layout.nodes if call.step else script.layout.nodes
        if not each.node_range or not nodes or (call.step and call.background):
            continue
        least, most = each.node_range
        line = script.locate(call, each.nodes.written) if each.nodes else call.line
        copies = max(nodes, each.layout.tasks or 0)
        if least > copies and not (call.step and len(script.named(name)) > 1):
            message = f"{name} waits for {least} nodes, but it is started on only {nodes}."
            # The count may be given on sbatch's command line, or be met by other jobs.
            yield Problem(line, message, fix, (), unless("nodes" in script.options))
        elif call.step and most < nodes:
            fate = "each trains on its own" if most == 1 else "the rest are left out"
            message = f"{name} expects {counted(most, 'node')} but starts on {nodes}, so {fate}."
            yield Problem(line, message, fix, (), "warning")
        elif name == "torchrun" and most == nodes < copies and each.per_node in (1, None):
            if each.per_node or (each.complete and not each.processes):
                message = f"srun starts {copies} launchers, but they make room for only {most}."
                yield Problem(line, message, "Use --ntasks-per-node=1.", (), "warning")
    for call, layout in programs(script):
        found = flag(call.arguments, *_LIGHTNING_NODES)
        if found and layout.nodes and count(found[1]) not in (None, layout.nodes):
            message = f"{found[0]} is {found[1]}, but the program starts on {counted(layout.nodes, 'node')}."
            yield Problem(script.locate(call, found[0]), message, fix, (), "warning")


@rule("warning")
def nproc_mismatch(script: Script) -> Iterator[Problem]:
    """The launcher starts more workers than there are GPUs, or leaves GPUs idle."""
    everyone = list(launchers(script))
    for each in everyone:
        workers, gpus = each.per_node, each.layout.visible_gpus
        if (
            not each.processes
            or not gpus
            or workers is None
            or (each.layout.tasks_per_node or 2) > 1
        ):
            continue
        if (
            each.call.name == "accelerate"
            and each.node_range
            and each.node_range[0] != each.layout.nodes
        ):
            continue
        total = each.call.name == "accelerate" and each.spans_nodes
        meant = gpus * (each.layout.nodes or 1) if total else gpus
        fix = f"Use {each.processes.written} {meant}{': it counts all nodes' * total}, or change the request."
        line = script.locate(each.call, each.processes.written)
        started = (
            f"This starts {counted(workers, 'worker')} on each node, for {counted(gpus, 'GPU')}"
        )
        if workers > _devices(script, gpus) and "exclusive" not in script.options:
            yield Problem(line, f"{started}: some will find no device.", fix)
        elif workers < gpus and len(everyone) == 1 and not each.call.background:
            # One process may well drive several GPUs, and a mask says that the choice is meant.
            if (
                workers > 1 or total or each.call.name == "torchrun"
            ) and "VISIBLE_DEVICES" not in "".join(each.call.environment):
                yield Problem(line, f"{started}: the rest will stand idle.", fix)


@rule("warning")
def task_count_mismatch(script: Script) -> Iterator[Problem]:
    """srun starts another number of tasks than the program is told, or than there are GPUs."""
    for call in script.named("python"):
        layout = script.layout_of(call)
        tasks, gpus = layout.tasks_per_node, layout.gpus_per_node
        if call.conditional or call.captured or not call.step or not tasks:
            continue
        devices = flag(call.arguments, "trainer.devices", "devices")
        size = count(call.environment.get("WORLD_SIZE"))
        if devices and (count(devices[1]) or tasks) != tasks and count(devices[1]) == gpus:
            message = (
                f"Lightning needs a task for each of its {gpus} devices, but a node has {tasks}."
            )
            yield Problem(
                script.locate(call, devices[0]), message, f"Use --ntasks-per-node={gpus}."
            )
        elif (
            size
            and layout.tasks
            and size != layout.tasks
            and (tasks > 1 or size not in (layout.gpus, None) and gpus)
        ):
            message = f"WORLD_SIZE is {size}, but srun starts {counted(layout.tasks, 'task')}."
            yield Problem(
                script.locate(call, "WORLD_SIZE="), message, "Use WORLD_SIZE=$SLURM_NTASKS."
            )
        elif (
            gpus
            and tasks > _devices(script, gpus)
            and not re.search(r"(?i)mpi|SLURM_(PROC|LOCAL)ID|\bmps", script.text)
        ):
            message = f"srun starts {tasks} copies of the program on each node, for {counted(gpus, 'GPU')}."
            yield Problem(
                call.line, message, f"Use --ntasks-per-node={gpus}; for cores, use --cpus-per-task."
            )


@rule("warning")
def tasks_without_srun(script: Script) -> Iterator[Problem]:
    """The header asks for a task on each GPU, but nothing starts them."""
    layout = script.layout
    work = [
        c
        for c in script.named("python")
        if not c.captured and not c.background and "-c" not in c.words
    ]
    if layout.nodes == 1 and (layout.tasks or 0) > 1 and layout.tasks == layout.gpus and work:
        if not _starts_steps(script) and not script.named(*LAUNCHERS):
            message = f"Without srun, one process starts and not {layout.tasks}; Lightning would wait for the rest."
            yield Problem(work[-1].line, message, "Put srun before it, or use --ntasks=1.")


@rule("error")
def step_exceeds_job(script: Script) -> Iterator[Problem]:
    """srun or mpirun asks for more nodes, tasks, CPUs or GPUs than the job has."""
    job, header = script.layout, script.options
    whole = "exclusive" in header
    for call in script.named(*STEPS):
        if (
            call.conditional
            or not script.is_plain
            or re.search("overcommit|oversubscribe", script.text)
        ):
            continue
        options = (srun_options(call.words) if call.name == "srun" else None) or {}
        ranks = flag(call.words, "np", "n") if call.name != "srun" else None
        tasks = count(ranks[1] if ranks else options.get("ntasks"))
        cpus = count(header.get("cpus-per-task", "1"))
        step_cpus = count(options.get("cpus-per-task", "1"))
        stated = (
            not whole
            and header.keys() & {"ntasks", "ntasks-per-node"}
            and "cpus-per-gpu" not in header
        )
        gpus = (
            job_layout({"nodes": "1", **options}).gpus_per_node if "gpus" not in options else None
        )
        limits = (
            ("nodes", count(options.get("nodes")), job.nodes, "nodes" in header),
            ("GPUs on a node", gpus, not whole and job.gpus_per_node, True),
            ("GPUs", count(options.get("gpus")), not whole and job.gpus, True),
            (
                "tasks",
                tasks,
                stated and job.tasks and job.tasks * (1 if ranks else cpus or 0),
                False,
            ),
            ("CPUs for a task", step_cpus, stated and cpus and (job.tasks or 0) * cpus, False),
        )
        for what, asked, held, certain in limits:
            if asked and held and asked > held:
                message = f"{call.name} asks for {asked} {what}, but the job has room for {held}."
                yield Problem(
                    call.line, message, "Lower it, or raise the request.", (), unless(certain)
                )
                break
