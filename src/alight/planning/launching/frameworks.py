"""What frameworks need in order to form one group, and the settings that would prevent it."""

from collections.abc import Iterator

from alight.errors import Finding
from alight.planning.launching.request import Request, count
from alight.planning.launching.signs import Kind, Sign
from alight.shell import Variable

_LOOPBACK = ("localhost", "127.0.0.1")
_ALLOW = "To run independent copies on purpose, pass --launcher ranks."
_TRAINERS: tuple[Kind, ...] = ("lightning", "fabric", "accelerate")
_LIGHTNING_PREFIXES = {"lightning": "PL_TRAINER_", "fabric": "LT_"}


def runs_as_plain_script(request: Request) -> bool:
    """These frameworks would wrap the model of a lone rank, which plain Python does not do."""
    if not request.signs.of(*_TRAINERS) or request.signs.of("torch", "rank", "mpi"):
        return False
    text = " ".join((*request.command.words, request.code.modules[0].source)).lower()
    return "deepspeed" not in text and "fsdp" not in text  # which need a group even of one


def group_variables(request: Request, workers: int) -> Iterator[Variable]:
    """For `workers` ranks on each node, started by us or by a launcher like torchrun."""
    signs, is_group = request.signs, request.nodes * workers > 1
    if is_group and not request.allocation.gpus_per_node and _may_use_accelerate(request):
        reason = "without it, Accelerate and the Trainer ignore the other ranks on CPUs"
        yield Variable("ACCELERATE_USE_CPU", "true", reason)
    if signs.of("lightning", "fabric"):
        reason = "Lightning takes its ranks from these variables, and does not requeue the job"
        yield Variable("TORCHELASTIC_RUN_ID", "$ALIGHT_JOB", reason, expand=True, force=True)
    for kind in dict.fromkeys(sign.kind for sign in signs.of("lightning", "fabric")):
        given = {word for each in signs.of(kind) for word in each.use.keywords}
        # The Trainer lets an argument win over its variable; Fabric raises if the two differ.
        if kind == "fabric" and "**" in given:
            continue
        for keyword, value in (("num_nodes", request.nodes), ("devices", workers)):
            if keyword not in given or (kind, keyword) == ("lightning", "devices"):
                name = _LIGHTNING_PREFIXES[kind] + keyword.upper()
                yield Variable(name, str(value), f"Lightning's default for {keyword}", force=True)


def own_process_variables(request: Request) -> Iterator[Variable]:
    """For a task that is no rank."""
    if request.signs.of("lightning", "fabric"):
        reason = "under this name Lightning starts its own workers, and does not requeue the job"
        yield Variable("SLURM_JOB_NAME", "interactive", reason, force=True)


def watch_variables(request: Request, workers: int) -> Iterator[Variable]:
    """Tells node/group.py what to set up, and which evidence of separate copies to look for."""
    signs = request.signs
    kinds: list[str] = [sign.kind for sign in signs.of("tensorflow", "jax", "accelerate")]
    if request.settings.launcher not in ("ranks", "per-node") and not signs.picks_work:
        if signs.of(*_TRAINERS):
            kinds.append("trainer")
        elif signs.of("torch") and not signs.of("rank", "mpi"):
            kinds.append("optimizer")
    if kinds and (request.nodes * workers > 1 or signs.of("jax")):
        reason = "what must form one group"
        yield Variable("ALIGHT_GROUP", ",".join(dict.fromkeys(kinds)), reason, force=True)


def _may_use_accelerate(request: Request) -> bool:
    return bool(request.signs.of("accelerate")) or not request.signs.found


def group_findings(request: Request, workers: int) -> Iterator[Finding]:
    """Settings in the code that keep the ranks apart, or make them wait for ever."""
    signs, nodes = request.signs, request.nodes
    if request.settings.launcher == "ranks" or nodes * workers == 1:
        return
    if not signs.picks_work:
        calls = [sign for sign in signs.of("lightning", "fabric") if sign.use.is_call]
        if all(conflicts := [_lightning_conflict(sign, nodes, workers) for sign in calls]):
            yield from filter(None, conflicts[:1])
    for sign in signs.of("torch"):
        size = sign.use.keywords.get("world_size")
        if isinstance(size, int) and 0 < size != nodes * workers and not sign.use.is_conditional:
            message = f"sets world_size={size}, but the job has {count(nodes * workers, 'rank')}."
            yield _error(sign, message, "Remove that argument: torch reads WORLD_SIZE.")
    yield from address_findings(request)


def address_findings(request: Request) -> Iterator[Finding]:
    for sign in (*request.signs.variables, *request.signs.of("torch")):
        keyword = "value" if sign.use.name == "$MASTER_ADDR=" else "init_method"
        address = str(sign.use.keywords.get(keyword)).removeprefix("tcp://")
        if request.nodes > 1 and address.startswith(_LOOPBACK) and not sign.use.is_conditional:
            message = f"sends every node to {address}, so the nodes cannot form one group."
            fix = "Remove it: the job sets MASTER_ADDR and MASTER_PORT. Or ask for one node."
            yield _error(sign, message, fix)


def _lightning_conflict(sign: Sign, nodes: int, workers: int) -> Finding | None:
    for keyword, wanted, what in (
        ("devices", workers, f"{count(workers, 'rank')} on each node"),
        ("num_nodes", nodes, count(nodes, "node")),
    ):
        value = sign.use.keywords.get(keyword)
        given = len(value) if isinstance(value, list) else value
        if isinstance(given, int) and 0 < given != wanted:
            message = f"gives Lightning {keyword}={value}, but the job has {what}."
            return _error(sign, message, f"Remove `{keyword}`, or set it to {wanted}. {_ALLOW}")
    return None


def _error(sign: Sign, message: str, fix: str) -> Finding:
    return Finding("ranks-apart", "error", f"This {message}", fix, sign.file, sign.use.line)
