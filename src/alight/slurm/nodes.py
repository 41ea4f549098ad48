"""Sum up thousands of nodes as a few shapes for each partition."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from alight.slurm import tres
from alight.slurm.facts import Shape
from alight.units import MIB

Record = dict[str, str]


def by_partition(nodes: Iterable[Record]) -> dict[str, list[Record]]:
    """Nodes that are down count, since they come back; those not yet built do not."""
    members = defaultdict(list)
    for node in nodes:
        if "FUTURE" not in node.get("State", ""):
            for partition in tres.names(node.get("Partitions")):
                members[partition].append(node)
    return members


def shapes(nodes: Iterable[Record], *, tracks_memory: bool) -> tuple[Shape, ...]:
    alike = defaultdict(list)
    for node in nodes:
        cpus = int(node.get("CPUEfctv") or node["CPUTot"])  # less the cores kept for the system
        gres = node.get("Gres", "")
        alike[cpus, int(node["ThreadsPerCore"]), _megabytes(node) // 1024, gres].append(node)
    return tuple(
        shape
        for (cpus, threads, _, gres), group in alike.items()
        for shape in _shapes_of(group, cpus, threads, gres, tracks_memory)
    )


def _megabytes(node: Record) -> int:
    return int(node["RealMemory"]) - int(node.get("MemSpecLimit", 0))


def _shapes_of(
    group: list[Record], cpus: int, threads: int, gres: str, tracks_memory: bool
) -> Iterator[Shape]:
    listed = {node.get("AvailableFeatures") for node in group}
    # A node that has never been up has not told its architecture.
    arch = next((node["Arch"] for node in group if "Arch" in node), os.uname().machine)
    gpus = tres.gpus(gres)
    for gpu_type, count in (gpus or {None: 0}).items():
        yield Shape(
            count=len(group),
            arch=arch,
            cpus=cpus,
            threads_per_core=threads,
            memory=min(map(_megabytes, group)) * MIB if tracks_memory else None,
            gpus=count,
            gpu_type=gpu_type,
            other_gpus=sum(gpus.values()) - count,
            features=tuple(sorted({name for each in listed for name in tres.names(each)})),
        )
