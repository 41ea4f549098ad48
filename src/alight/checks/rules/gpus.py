"""Whether the programs can see the job's GPUs."""

import re
from collections.abc import Iterator

from alight.checks.commands import CONTAINERS, LAUNCHERS, flag
from alight.checks.launchers import programs
from alight.checks.layout import wants_gpus
from alight.checks.rule import Problem, rule
from alight.checks.script import Script
from alight.checks.trace import known
from alight.checks.values import count
from alight.units import count as counted

_MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_GPU_FLAGS = r"--(nv|rocm|nvccli|gpus|device|runtime)\b"
# Signs of GPUs that need no flag, or of the flag's being set another way.
_NO_FLAG_NEEDED = r"(?i)_NV\b|rocm|\brocr|miopen|rccl|\bmi[23]\d\d|xpu|\bZE_|oneapi|bindings|/dev/(dri|kfd|nvidia)"


@rule("warning")
def visible_devices_overridden(script: Script) -> Iterator[Problem]:
    """The script replaces Slurm's choice of GPUs with devices that the job does not have, or
    hides some that it pays for."""
    gpus = script.layout.gpus_per_node
    masks = [each for each in script.trace.assignments if each.name in _MASKS]
    for each in masks:
        if each.conditional or not gpus or not re.fullmatch(r"\d{1,3}(,\d{1,3})*", each.value):
            continue
        indices = [int(index) for index in each.value.split(",")]
        line, fix = script.locate(each, each.name), f"Remove this: Slurm sets {each.name} itself."
        if max(indices) >= gpus and "exclusive" not in script.options:
            message = f"The job has {counted(gpus, 'GPU')}, so device {max(indices)} is missing or someone else's."
            yield Problem(line, message, fix)
        elif len(indices) < gpus and len(masks) == 1:
            message = f"This hides {gpus - len(indices)} of the job's {gpus} GPUs on each node."
            yield Problem(line, message, fix)


@rule("warning")
def stacked_visible_devices(script: Script) -> Iterator[Problem]:
    """`ROCR_VISIBLE_DEVICES` renumbers the GPUs before `HIP_` or `CUDA_VISIBLE_DEVICES` picks one."""
    latest = {each.name: each for each in script.trace.assignments if each.name in _MASKS}
    first = latest.pop("ROCR_VISIBLE_DEVICES", None)
    for second in latest.values():
        if first and first.value == second.value and not (first.conditional and second.conditional):
            ranked = any("LOCAL" in origin.name for origin in script.trace.origins(first.value))
            if ranked or count(first.value):
                message = (
                    f"{first.name} leaves one GPU, numbered 0, so {second.name} then finds none."
                )
                yield Problem(
                    script.locate(second, second.name), message, f"Set only {first.name}."
                )


@rule("warning")
def gpu_hidden_from_rank(script: Script) -> Iterator[Problem]:
    """With `--gpus-per-task=1` each task sees only device 0, whatever its local rank."""
    for call, layout in programs(script):
        origins = script.trace.origins(call.environment.get("LOCAL_RANK", ""))
        devices = flag(call.arguments, "trainer.devices", "devices")
        by_rank = any(o.name == "SLURM_LOCALID" and o.in_task for o in origins)
        if layout.gpus_per_task == 1 and (layout.tasks_per_node or 0) > 1:
            if by_rank or (devices and (count(devices[1]) or 0) > 1):
                message = (
                    "Each task sees only its own GPU, as device 0, so picking one by rank fails."
                )
                fix = "Use --gpus-per-node, or add --gpu-bind=none."
                yield Problem(script.header.line("gpus-per-task"), message, fix)


@rule("warning")
def container_without_gpu(script: Script) -> Iterator[Problem]:
    """The job has GPUs, but no container is started with `--nv`. Quiet for AMD and Intel GPUs,
    which need no flag."""
    calls = [
        c
        for c in script.named(*CONTAINERS)
        if {"exec", "run"} & set(c.words[1:3]) and not c.captured
    ]
    if not calls or not wants_gpus(script.options) or re.search(_NO_FLAG_NEEDED, script.text):
        return
    if any(
        re.search(_GPU_FLAGS, " ".join(call.words)) or _may_hold_flags(call.words) for call in calls
    ):
        return
    if _vendors(script) <= {"nvidia"}:
        call = calls[-1]
        option = "--gpus all" if call.name in ("docker", "podman") else "--nv"
        message = "The container gets no GPU driver, so the program fails or runs on the CPU."
        yield Problem(script.locate(call, call.name), message, f"Add {option} after exec or run.")


def _may_hold_flags(words: tuple[str, ...]) -> bool:
    """Whether a variable stands where an option could: before the last word, which is the image."""
    pairs = zip(words, words[1:-1], strict=False)
    return any(
        len(word) == 1 and not known(word) and before not in ("-B", "--bind")
        for before, word in pairs
    )


def _vendors(script: Script) -> set[str]:
    """Who makes the GPUs: at the site or, failing that, wherever a partition has this name."""
    from alight.sites.profiles import profile_names, read_profile

    sites = [script.site] if script.site else map(read_profile, profile_names())
    return {
        nodes.vendor
        for site in sites
        for partition in site.partitions
        if script.options.get("partition", script.site and partition.name) == partition.name
        for nodes in site.nodes_of(partition)
        if nodes.vendor
    }


@rule("warning")
def gpu_not_requested(script: Script) -> Iterator[Problem]:
    """A command asks for CUDA, but the header asks for no GPU, partition or kind of node."""
    if (
        not script.is_plain
        or wants_gpus(script.options)
        or re.search(r"--(gres|gpus)[= -].*\n", script.text.replace("--gpus ", ""))
    ):
        return
    if script.options.keys() & {"constraint", "exclusive", "nodelist", "qos", ""}:
        return
    if "partition" in script.options and script.options["partition"] != "gpu":
        return
    for call in script.named("python", *LAUNCHERS, *CONTAINERS):
        wish = re.search(
            r"(?:device|accelerator)[= ](?:cuda|gpu)\b|--nv\b|--cuda\b|--multi_gpu",
            " ".join(call.words),
        )
        if wish and not call.conditional:
            message = f"The command says {wish[0]}, but the job asks for no GPU and will get none."
            yield Problem(call.line, message, "Add #SBATCH --gpus=1.")
            return
