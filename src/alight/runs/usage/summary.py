"""Add up samples and accounting into the figures of a report."""

from collections import defaultdict

from alight.node.gpus import Gpu
from alight.runs.usage.curves import curves
from alight.runs.usage.figures import GpuUsage, NodeUsage, Usage
from alight.runs.usage.stints import Stint
from alight.slurm.accounting import Holding, Spell
from alight.units import HOUR

WORKING_LOAD = 5
# The clocks of a node and of Slurm's controller may differ a little.
CLOCK_SLACK = 5


def summarise(name: str, state: str, spells: list[Spell], stints: list[Stint]) -> Usage:
    held = spells[-1].holding if spells else Holding()
    accounted = [spell for spell in spells if spell.cpu_seconds is not None]
    by_job: dict[str, list[Stint]] = defaultdict(list)
    for stint in stints:
        by_job[stint.job].append(stint)
    starts = [found for spell in spells if (found := _start_of(spell, by_job[spell.job]))]
    gpu_waits = [wait for _, wait in starts if wait is not None]
    measured = [stint.cpu_seconds for stint in stints] or [s.cpu_seconds or 0 for s in accounted]
    return Usage(
        id=name,
        state=state,
        source="samples" if stints else "accounting" if accounted else None,
        attempts=len(spells),
        elapsed=sum(spell.elapsed for spell in spells),
        held=held,
        cost=None,
        gpu_hours=sum(s.elapsed * s.holding.nodes * s.holding.gpus for s in spells) / HOUR,
        cpu_seconds=sum(measured) if measured else None,
        startup=sum(startup for startup, _ in starts) if starts else None,
        before_gpu_work=sum(gpu_waits) if gpu_waits else None,
        nodes=_sampled_nodes(stints) or _accounted_nodes(accounted),
        curves=curves(stints, held),
    )


def _start_of(spell: Spell, stints: list[Stint]) -> tuple[float, float | None] | None:
    """Seconds until the command ran on every node, and from then until a GPU worked."""
    own = [s for s in stints if -CLOCK_SLACK <= s.began - spell.start <= spell.elapsed + 1]
    if not own:
        return None
    began = max(stint.began for stint in own)
    working = (
        start
        for stint in own
        for start, _, gpus in stint.gpus()
        if any((gpu.load or 0) >= WORKING_LOAD for gpu in gpus)
    )
    first = min(working, default=None)
    return max(0, began - spell.start), None if first is None else max(0, first - began)


def _sampled_nodes(stints: list[Stint]) -> tuple[NodeUsage, ...]:
    by_node: dict[str, list[Stint]] = defaultdict(list)
    for stint in stints:
        by_node[stint.node].append(stint)
    return tuple(
        NodeUsage(
            node,
            sum(s.cpu_seconds for s in own) / max(0.01, sum(s.ended - s.began for s in own)),
            max(stint.peak_memory for stint in own),
            _gpus(own),
        )
        for node, own in sorted(by_node.items(), key=lambda item: (len(item[0]), item[0]))
    )


def _gpus(stints: list[Stint]) -> tuple[GpuUsage, ...]:
    readings: dict[int, list[tuple[float, Gpu]]] = defaultdict(list)
    for stint in stints:
        for start, end, gpus in stint.gpus():
            for index, gpu in enumerate(gpus):
                readings[index].append((max(0.01, end - start), gpu))
    return tuple(
        GpuUsage(
            index,
            _mean([(seconds, gpu.load) for seconds, gpu in own]),
            max((gpu.memory for _, gpu in own if gpu.memory is not None), default=None),
            own[-1][1].capacity,
            _mean([(seconds, gpu.power) for seconds, gpu in own]),
            len(own),
        )
        for index, own in readings.items()
    )


def _mean(weighted: list[tuple[float, float | None]]) -> float | None:
    known = [(weight, value) for weight, value in weighted if value is not None]
    return sum(w * v for w, v in known) / sum(w for w, _ in known) if known else None


def _accounted_nodes(spells: list[Spell]) -> tuple[NodeUsage, ...]:
    """Accounting does not tell nodes apart, so one row stands for them all."""
    if not spells:
        return ()
    node_seconds = max(1, sum(spell.elapsed * spell.holding.nodes for spell in spells))
    load = _mean([(max(1, spell.elapsed), spell.gpu_load) for spell in spells])
    return (
        NodeUsage(
            spells[0].node_list if len(spells) == 1 else "all",
            sum(spell.cpu_seconds or 0 for spell in spells) / node_seconds,
            max(spell.peak_memory or 0 for spell in spells) or None,
            () if load is None else (GpuUsage(0, load, None, None, None),),
        ),
    )
