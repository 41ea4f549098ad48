"""From what the user asked for to a request that the site will start."""

from msgspec.structs import replace

from alight.errors import Refusal
from alight.planning.allocation import Allocation, Cost, Tasks
from alight.planning.choose import best_offers
from alight.planning.directives import cpu_masks, directives
from alight.planning.offer import Offer, Wish
from alight.planning.remarks import findings, notes, retirement
from alight.planning.vendors import task_prefix, thread_variables, vendor_of, vendor_variables
from alight.project.settings import Settings
from alight.sites.load import refreshed
from alight.sites.schema import Hardware, Site
from alight.units import HOUR


def fit(settings: Settings, site: Site, tasks: Tasks, *, interactive: bool = False) -> Allocation:
    """Raises Refusal, naming the nearest request that could start. Never on cached facts alone."""
    try:
        return fit_as_known(settings, site, tasks, interactive=interactive)
    except Refusal:
        if not site.from_cache:
            raise
    return fit_as_known(settings, refreshed(site), tasks, interactive=interactive)


def fit_as_known(
    settings: Settings, site: Site, tasks: Tasks, *, interactive: bool = False
) -> Allocation:
    """Like `fit`, but it never asks Slurm."""
    wish = Wish(settings, site, tasks, interactive)
    if site.is_local:
        from alight.planning.fit_local import fit_local

        return fit_local(wish)
    retired = retirement(site)
    if retired and site.is_here:
        raise Refusal(*retired)
    try:
        offers = best_offers(wish)
    except Refusal as refusal:
        raise Refusal(*refusal.findings, *retired) from None
    allocation = _allocation(wish, _alike(wish, offers))
    return replace(allocation, findings=retired + allocation.findings)


def _alike(wish: Wish, offers: list[Offer]) -> list[Offer]:
    """The best offer and, if the user listed several partitions, those it suits unchanged."""
    best = offers[0]
    if "," not in (wish.settings.partition or "") or wish.settings.test:
        return [best]

    def lines(offer: Offer) -> object:
        return vendor_of(offer.node), offer.node.arch, list(directives(wish, offer, ""))

    return [offer for offer in offers if lines(offer) == lines(best)]


def _allocation(wish: Wish, offers: list[Offer]) -> Allocation:
    offer, site, settings = offers[0], wish.site, wish.settings
    node, devices = offer.node, offer.devices_per_node
    partitions = ",".join(dict.fromkeys(each.partition.name for each in offers))
    vendor = vendor_of(node) if devices else None
    gpu_type = node.gpu_type if vendor else None
    variables = (
        *thread_variables(offer.cpus_per_task // node.threads_per_core),
        *(vendor_variables(vendor, node) if vendor else ()),
        *site.variables,
        *node.variables,
    )
    masks = cpu_masks(wish, offer)
    dearest = max(offers, key=lambda each: each.hourly_price or 0)
    seconds = offer.time if settings.test else max(offer.time, settings.total_time or 0)
    return Allocation(
        partition=partitions,
        nodes=offer.nodes,
        gpus_per_node=offer.gpus_per_node,
        devices_per_node=devices,
        tasks_per_node=offer.tasks_per_node,
        cpus_per_task=offer.cpus_per_task,
        memory=offer.memory,
        time=offer.time,
        hardware=Hardware(vendor, node.arch, node.modules, gpu_type or ""),
        account=offer.access.account,
        qos=None if offer.access.qos_is_default else offer.access.qos.name,
        gpu_type=gpu_type,
        directives=tuple(directives(wish, offer, partitions)),
        srun_options=(
            *([f"--cpu-bind=mask_cpu:{','.join(masks)}"] if masks else []),
            *(["--propagate=NOFILE"] if site.open_files else []),
        ),
        setup=_open_files(site.open_files),
        variables=tuple({variable.name: variable for variable in variables}.values()),
        task_prefix=task_prefix(vendor, node, devices) if vendor else (),
        cost=_cost(dearest, seconds),
        hourly_cost=_cost(dearest, HOUR),
        notes=tuple(notes(wish, offer)),
        findings=tuple(findings(wish, offer)),
    )


def _cost(offer: Offer, seconds: int) -> Cost | None:
    price, rates = offer.hourly_price, offer.partition.rates
    return Cost(round((price or 0) * seconds / HOUR, 4), rates.unit) if rates else None


def _open_files(wanted: int | None) -> tuple[str, ...]:
    if not wanted:
        return ()
    return (
        "# Ranks open many sockets to each other. Failing that many files, take the most allowed.",
        f'ulimit -Sn {wanted} 2>/dev/null || ulimit -Sn "$(ulimit -Hn)"',
    )
