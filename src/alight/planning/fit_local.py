"""Fit a request to this machine, which has no scheduler to wait for or to enforce anything."""

from alight.errors import Finding, Refusal
from alight.planning.allocation import Allocation
from alight.planning.offer import Wish
from alight.planning.vendors import thread_variables
from alight.shell import Variable
from alight.sites.local import VISIBILITY, visible_gpus
from alight.sites.schema import LOCAL, Hardware
from alight.units import count

_FOR_SLURM = ("partition", "account", "qos", "constraint", "mem")


def fit_local(wish: Wish) -> Allocation:
    settings, machine = wish.settings, wish.site.node_types[LOCAL]
    gpus = settings.gpus or settings.gpus_per_node or 0
    preview = "To see the plan for a cluster, add --site NAME --dry-run."
    if (settings.nodes or 1) > 1:
        message = f"The local site is one machine, not {settings.nodes} nodes."
        fix = f"Leave out --nodes; --ranks-per-node runs several ranks here. {preview}"
        raise Refusal(Finding("node-limit", "error", message, fix))
    if gpus > machine.gpus:
        message = f"This machine has {count(machine.gpus, 'GPU')}, not {gpus}."
        fix = f"The nearest request that could start: --gpus {machine.gpus}. {preview}"
        raise Refusal(Finding("gpu-limit", "error", message, fix))
    tasks = wish.tasks_on_node(gpus)
    share = max(1, (machine.cpus or 1) // tasks)
    cpus = min(settings.cpus_per_task or share, share)
    variables = thread_variables(cpus)
    if machine.vendor:  # as on a cluster, a job sees only the GPUs that it asked for
        names = ",".join(visible_gpus()[1][:gpus])
        variables += (Variable(VISIBILITY[machine.vendor], names, "The job's GPUs.", force=True),)
    notes = []
    if machine.gpus and not gpus:
        notes.append(f"no GPU is used; --gpus {machine.gpus} would use this machine's")
    if ignored := [key for key in _FOR_SLURM if getattr(settings, key)]:
        notes.append(f"without Slurm, these have no effect: {', '.join(ignored)}")
    return Allocation(
        partition=None,
        nodes=1,
        gpus_per_node=gpus,
        devices_per_node=gpus,
        tasks_per_node=tasks,
        cpus_per_task=cpus,
        memory=None,
        time=settings.time or settings.total_time,
        hardware=Hardware(machine.vendor if gpus else None, machine.arch),
        variables=variables,
        notes=tuple(notes),
    )
