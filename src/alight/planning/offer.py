"""One way to place a request on a site, and whatever speaks against it."""

from typing import Any

from msgspec import Struct

from alight.planning.allocation import Tasks
from alight.project.settings import Settings
from alight.sites.billing import hourly_price
from alight.sites.schema import NodeType, Partition, Site
from alight.slurm.facts import Association, Qos

Change = dict[str, Any]
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")


class Wish(Struct, frozen=True):
    settings: Settings
    site: Site
    tasks: Tasks
    interactive: bool = False

    @property
    def wants_gpus(self) -> bool:
        return bool(self.settings.gpus or self.settings.gpus_per_node)

    @property
    def role(self) -> str | None:
        """The kind of special partition or QoS that was asked for."""
        return "test" if self.settings.test else "interactive" if self.interactive else None

    def passed(self, option: str) -> str | None:
        """The value of an sbatch option that is passed through: "" for a flag, None if absent."""
        for word in reversed(self.settings.sbatch):
            name, _, value = word.strip().lstrip("-").replace(" ", "=", 1).partition("=")
            if name == option:
                return value.strip()
        return None

    @property
    def passes_memory(self) -> bool:
        return any(self.passed(option) is not None for option in MEMORY_OPTIONS)

    def tasks_on_node(self, devices: int) -> int:
        return (self.settings.ranks_per_node or devices or 1) if self.tasks == "per-device" else 1


class Problem(Struct, frozen=True):
    rule: str
    message: str
    changes: tuple[Change, ...] = ()
    """Other settings, any of which would remove this problem."""
    certain: bool = True
    hint: str = ""


class Access(Struct, frozen=True):
    """The account and QoS that a job would use in a partition."""

    account: str | None
    association: Association | None
    qos: Qos
    qos_is_default: bool
    problems: tuple[Problem, ...] = ()


class Offer(Struct, frozen=True, kw_only=True):
    partition: Partition
    access: Access
    pool: tuple[NodeType, ...]
    """The node types that could take the job; failing that, the one that comes closest."""
    nodes: int
    gpus_per_node: int
    tasks_per_node: int
    cpus_per_task: int
    memory: int | None
    time: int
    whole_nodes: bool
    problems: tuple[Problem, ...] = ()

    @property
    def node(self) -> NodeType:
        return self.pool[0]

    @property
    def cpus_per_node(self) -> int:
        return self.tasks_per_node * self.cpus_per_task

    @property
    def devices_per_node(self) -> int:
        return self.gpus_per_node * self.node.devices_per_gpu

    @property
    def fits(self) -> bool:
        return not any(problem.certain for problem in self.problems)

    @property
    def hourly_price(self) -> float | None:
        """On the dearest nodes that the job might get."""
        if (rates := self.partition.rates) is None:
            return None
        return self.access.qos.cost_factor * max(
            hourly_price(
                rates,
                nodes=self.nodes,
                gpus=self.nodes * gpus,
                cpus=self.nodes * cpus,
                memory=self.nodes * memory,
                gpu_type=node.gpu_type,
            )
            for node in self.pool
            for gpus, cpus, memory in [self._held(node)]
        )

    def _held(self, node: NodeType) -> tuple[int, int, int]:
        cpus = self.cpus_per_node + -self.cpus_per_node % node.threads_per_core
        memory = self.memory or cpus * (self.partition.memory_per_cpu or 0)
        if self.whole_nodes:
            return node.gpus, node.cpus or cpus, node.memory or memory
        return self.gpus_per_node, cpus, memory
