"""Choose among a site's partitions, or say which nearby request would start."""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from alight.errors import Finding, Refusal, did_you_mean
from alight.planning.layout import offers_in
from alight.planning.offer import Offer, Problem, Wish
from alight.project.settings import Settings
from alight.sites.schema import Partition
from alight.slurm.facts import BILLING_HOURS, CPU_HOURS
from alight.slurm.tres import format_memory
from alight.units import format_time

_MOST_CHANGES = 6
_GIVING_UP = 100  # the distance to a request without GPUs
_FLAGS = (
    *("partition", "account", "qos", "nodes", "gpus", "gpus_per_node", "ranks_per_node"),
    *("cpus_per_task", "mem", "time", "constraint"),
)


def best_offers(wish: Wish) -> list[Offer]:
    """Those that fit, the best first. Raises Refusal if there is none."""
    offers = _offers(wish, candidates(wish))
    if not offers or not offers[0].fits:
        raise Refusal(*_explain(wish, offers))
    return [offer for offer in offers if offer.fits]


def is_special(partition: Partition) -> bool:
    return partition.test or partition.interactive or partition.preemptible or partition.on_request


def candidates(wish: Wish) -> list[Partition]:
    site, role = wish.site, wish.role
    open_ones = [each for each in site.partitions if not each.closed]
    special = [each for each in open_ones if role and getattr(each, role) and not each.preemptible]
    if wish.settings.partition:
        named = [_named(wish, name.strip()) for name in wish.settings.partition.split(",")]
        keep = not wish.settings.test or any(each.test for each in named)
        return named if keep else special + named
    ordinary = [each for each in open_ones if not is_special(each)]
    if gpu_type := wish.settings.gpu_type:  # naming a partition's GPUs is as good as naming it
        ordinary += [
            each
            for each in open_ones
            if each.on_request and any(node.has_type(gpu_type) for node in site.nodes_of(each))
        ]
    if not wish.wants_gpus and not all(_only_gpu_nodes(wish, each) for each in ordinary):
        ordinary = [each for each in ordinary if each.default or not _only_gpu_nodes(wish, each)]
    return special + (ordinary or [each for each in open_ones if each.default])


def _only_gpu_nodes(wish: Wish, partition: Partition) -> bool:
    return all(node.gpus for node in wish.site.nodes_of(partition))


def _named(wish: Wish, name: str) -> Partition:
    site = wish.site
    alike = (each for each in site.partitions if each.name.lower() == name.lower())
    if known := site.partition(name) or next(alike, None):
        return known
    if not site.slurm_version:
        alike = (each for each in site.partitions if _only_gpu_nodes(wish, each) == wish.wants_gpus)
        return Partition(name=name, automatic_memory=any(each.automatic_memory for each in alike))
    names = [each.name for each in site.partitions if not each.closed]
    fix = site.rules.retired_partitions.get(name) or did_you_mean(name, names)
    fix = fix or f"Leave it out, or choose from: {', '.join(names)}."
    raise Refusal(Finding("unknown-partition", "error", f"There is no partition {name!r}.", fix))


def _offers(wish: Wish, partitions: Iterable[Partition]) -> list[Offer]:
    offers = (offer for partition in partitions for offer in offers_in(wish, partition))
    return sorted(offers, key=lambda offer: _rank(wish, offer))


def _rank(wish: Wish, offer: Offer) -> tuple[object, ...]:
    partition, rates = offer.partition, offer.partition.rates
    for_gpus = _only_gpu_nodes(wish, partition)
    fills_nodes = wish.wants_gpus and offer.gpus_per_node == offer.node.gpus
    return (
        not offer.fits,
        bool(offer.problems),
        not (wish.role and getattr(partition, wish.role)),
        offer.node.sliced if wish.wants_gpus else for_gpus,
        # Prices compare only within one unit; the site's own comes before Slurm's.
        rates is None or 0.5 * (rates.unit in (BILLING_HOURS, CPU_HOURS)),
        round(offer.hourly_price or 0, 6),
        not offer.access.qos_is_default,
        offer.whole_nodes != fills_nodes,
        offer.nodes,
        wish.wants_gpus and not for_gpus,
        not (wish.settings.mem and partition.min_memory),  # it is meant for such a job
        not partition.default,
        0 if wish.wants_gpus else offer.node.memory or 0,  # leave large nodes to those in need
    )


def _explain(wish: Wish, offers: list[Offer]) -> Iterator[Finding]:
    settings = wish.settings
    if not offers:
        message = "No partition is open to ordinary jobs."
        yield Finding("closed-partition", "error", message, _elsewhere(wish) or "Name one with -p.")
        return
    partitions = {offer.partition.name: offer.partition for offer in offers}
    near = sorted(
        (
            (_distance(settings, changed), order, name, changed)
            for order, (name, partition) in enumerate(partitions.items())
            if not is_special(partition) or settings.partition or len(partitions) == 1
            for changed in _cures(wish, partition)
        ),
        key=lambda each: each[:2],
    )
    closest = near[0][2] if near else offers[0].partition.name
    by_direction: dict[object, str] = {}  # of two requests that both ask for less, the nearer
    for *_, name, changed in near:
        if name == closest:
            by_direction.setdefault(_direction(settings, changed), _flags(settings, changed))
    requests = list(by_direction.values())[:2]
    offer = min(
        (offer for offer in offers if offer.partition.name == closest),
        key=lambda offer: (len(offer.problems), _first_step(settings, offer)),
    )
    one_per_rule: dict[str, Problem] = {}
    for problem in offer.problems:
        if problem.certain:
            one_per_rule.setdefault(problem.rule, problem)
    first, *others = one_per_rule.values()
    elsewhere = _elsewhere(wish)
    advice = [first.hint, elsewhere]
    if requests and not (elsewhere and near[0][0] >= _GIVING_UP):
        advice.append(f"The nearest request that could start: {', or '.join(requests)}.")
    if first.rule == "time-limit" and not settings.total_time and not wish.interactive:
        advice.append("If the command resumes from checkpoints, use --total-time instead.")
    yield as_finding(first, " ".join(filter(None, advice)), "This job could never start: ")
    yield from (as_finding(problem, problem.hint, "Also, ") for problem in others)


def _first_step(settings: Settings, offer: Offer) -> float:
    steps = (replace(settings, **change) for change in offer.problems[0].changes)
    return min((_distance(settings, step) for step in steps), default=math.inf)


def as_finding(problem: Problem, fix: str, lead: str) -> Finding:
    message = f"{lead}{problem.message}."
    return Finding(problem.rule, "error" if problem.certain else "warning", message, fix)


def _elsewhere(wish: Wish) -> str:
    """Where the request would fit as it is, although alight would not send it there unasked."""
    tried = {partition.name for partition in candidates(wish)}
    others = [each for each in wish.site.partitions if each.name not in tried and each.node_types]
    for group in ([p for p in others if not is_special(p)], [p for p in others if p.preemptible]):
        for offer in _offers(wish, group)[:1]:
            if not offer.problems:
                risk = ", where jobs can be preempted" * offer.partition.preemptible
                return f"As it is, it fits --partition {offer.partition.name}{risk}."
    return ""


def _cures(wish: Wish, partition: Partition) -> Iterator[Settings]:
    """Requests that fit the partition, found by curing one problem after another."""
    seen, frontier = [wish.settings], [wish.settings]
    for _ in range(_MOST_CHANGES):
        following = []
        for settings in frontier:
            offers = list(offers_in(replace(wish, settings=settings), partition))
            if any(offer.fits for offer in offers):
                yield settings
                continue
            for offer in offers:
                for change in next(p for p in offer.problems if p.certain).changes:
                    if (changed := replace(settings, **change)) not in seen:
                        seen.append(changed)
                        following.append(changed)
        frontier = sorted(following, key=lambda each: _distance(wish.settings, each))[:4]


def _distance(asked: Settings, changed: Settings) -> float:
    def apart(before: object, after: object) -> float:
        if isinstance(before, int) and isinstance(after, int) and before and after:
            return abs(math.log(after / before))
        return _GIVING_UP if isinstance(before, int) and after is None else before != after

    return sum(apart(getattr(asked, key), getattr(changed, key)) for key in (*_FLAGS, "gpu_type"))


def _direction(asked: Settings, changed: Settings) -> object:
    pairs = ((getattr(asked, key), getattr(changed, key)) for key in (*_FLAGS, "gpu_type"))
    return tuple(
        (after > before) - (after < before) if isinstance(before, int) and after else after
        for before, after in pairs
    )


def _flags(asked: Settings, changed: Settings) -> str:
    """The options that differ."""
    typed = f"{changed.gpu_type}:" if changed.gpu_type else ""
    retyped = asked.gpu_type != changed.gpu_type
    words = []
    for key in _FLAGS:
        value, flag, is_gpus = getattr(changed, key), f"--{key.replace('_', '-')}", "gpus" in key
        if value != getattr(asked, key) or (is_gpus and retyped and value):
            shown = {"time": format_time, "mem": format_memory}.get(key, str)
            words.append(f"{flag} {typed * is_gpus}{shown(value)}" if value else f"no {flag}")
    return " ".join(words)
