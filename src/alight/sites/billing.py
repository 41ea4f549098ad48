"""The price of resources under a partition's rates."""

import math

from alight.slurm.facts import Rates
from alight.units import GIB


def hourly_price(
    rates: Rates, *, nodes: int, gpus: int, cpus: int, memory: int, gpu_type: str | None = None
) -> float:
    """All amounts are totals over the job."""
    host = [
        rates.node * nodes,
        rates.cpu * _blocks(cpus, rates.cpu_block),
        rates.gib * _blocks(memory / GIB, rates.gib_block),
    ]
    devices = [rates.gpu * gpus, rates.gpu_types.get((gpu_type or "").lower(), 0) * gpus]
    if rates.combine == "max":
        return max(host + devices)
    return sum(devices) + (sum(host) if rates.combine == "sum" else max(host))


def _blocks(amount: float, block: int | None) -> float:
    return math.ceil(amount / block) if block else amount
