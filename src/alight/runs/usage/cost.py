"""What spells of running cost at a site, and what a smaller request would have saved."""

from alight.errors import AlightError
from alight.planning.allocation import Cost
from alight.planning.fit import fit_as_known
from alight.project.settings import Settings
from alight.sites.billing import hourly_price
from alight.sites.schema import Site
from alight.slurm.accounting import Holding, Spell
from alight.units import HOUR


def real_cost(spells: list[Spell], site: Site) -> Cost | None:
    """By what Slurm really allocated, which may be more than was asked for."""
    costs = [(_hourly(spell.holding, site), spell.elapsed / HOUR) for spell in spells]
    priced = [(hourly, hours) for hourly, hours in costs if hourly]
    if not priced:
        return None
    return Cost(sum(hourly.amount * hours for hourly, hours in priced), priced[0][0].unit)


def _hourly(held: Holding, site: Site) -> Cost | None:
    partition = site.partition(held.partition or "")
    if partition is None or partition.rates is None or site.free:
        return None
    factor = next((qos.cost_factor for qos in site.qos if qos.name == held.qos), 1)
    threads = (node.threads_per_core for node in site.nodes_of(partition) if node.counts_cores)
    amount = hourly_price(
        partition.rates,
        nodes=held.nodes,
        gpus=held.nodes * held.gpus,
        cpus=held.nodes * (held.cpus or 0) // max(threads, default=1),
        memory=held.nodes * (held.memory or 0),
        gpu_type=held.gpu_type,
    )
    return Cost(factor * amount, partition.rates.unit)


def saving(cost: Cost | None, wanted: Holding, elapsed: float, site: Site) -> Cost | None:
    """None where the site would charge the same, as for a whole node, or refuse the request."""
    if cost is None:
        return None
    settings = Settings(
        nodes=wanted.nodes,
        gpus_per_node=wanted.gpus or None,
        gpu_type=wanted.gpu_type if wanted.gpus else None,
        cpus_per_task=wanted.cpus,
        mem=wanted.memory,
        time=wanted.time,
        partition=wanted.partition,
        qos=wanted.qos,
        account=wanted.account,
    )
    try:
        hourly = fit_as_known(settings, site, "per-node").hourly_cost
    except AlightError:
        return None
    saved = cost.amount - hourly.amount * elapsed / HOUR if hourly else 0
    return Cost(saved, cost.unit) if saved > 0.01 * cost.amount else None
