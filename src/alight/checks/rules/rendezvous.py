"""How the processes of a job learn their ranks and find each other."""

import re
from collections.abc import Iterator

from alight.checks.commands import LAUNCHERS, flag
from alight.checks.launchers import Flag, launchers, programs
from alight.checks.rule import Problem, rule, unless
from alight.checks.script import Script
from alight.checks.trace import PART, Call, Origin, known
from alight.checks.values import count

_RANKS = ("SLURM_NODEID", "SLURM_PROCID", "SLURM_LOCALID")
_FIRST_NODE = '$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)'
_SET_ONCE = f"Before srun, export MASTER_ADDR={_FIRST_NODE} and use that."
_OWN_NAME = {"hostname", "HOSTNAME", "SLURMD_NODENAME", "uname"}
_CHANCE = {"RANDOM", "SRANDOM", "shuf", "$", "BASHPID", "uuidgen", "mktemp"}


def _shared(script: Script, role: str, variable: str) -> Iterator[tuple[Call, Flag, bool]]:
    """Values that all the nodes (for ports, all the tasks) must agree on, and if they surely count."""
    for each in launchers(script):
        if each.spans_nodes and (given := getattr(each, role)):
            yield each.call, given, True
    for call, layout in programs(script):
        if variable in call.environment and ((layout.nodes or 0) > 1 or role == "port"):
            yield call, Flag(variable, call.environment[variable]), False


def _early(script: Script, value: str) -> str | None:
    origins = script.trace.origins(value)
    return next((name for name in _RANKS if Origin(name, False) in origins), None)


def _from_task(script: Script, value: str) -> set[str]:
    return {origin.name for origin in script.trace.origins(value) if origin.in_task}


@rule("error")
def rank_expanded_early(script: Script) -> Iterator[Problem]:
    """The batch shell expands `$SLURM_NODEID` or `$SLURM_PROCID`, so every task gets 0. Harmless,
    and not reported, where c10d rendezvous gives out the ranks."""

    def problem(call: Call, name: str, effect: str, certain: bool) -> Problem:
        message = f"The batch shell expands ${name} once, so {effect}."
        fix = f"Let each task expand it: srun bash -c '... ${name} ...', in single quotes."
        return Problem(script.locate(call, name), message, fix, (), unless(certain))

    for each in launchers(script):
        if each.spans_nodes and each.rank and not each.elastic:
            if name := _early(script, each.rank.value):
                yield problem(each.call, name, "every node claims rank 0", each.complete)
    for call, layout in programs(script):
        passed = {"its argument": " ".join(call.arguments)} | dict(call.environment)
        for where, value in passed.items():
            name = _early(script, value)
            if name and (name != "SLURM_NODEID" or layout.nodes != 1):
                if name != "SLURM_LOCALID" or layout.tasks_per_node != 1:
                    yield problem(call, name, f"{where} is the same in every task", False)


@rule("error")
def fixed_node_rank(script: Script) -> Iterator[Problem]:
    """Every node is given the same rank, or none, so the launchers never meet."""
    for each in launchers(script):
        call = each.call
        if not each.spans_nodes or each.elastic or not each.complete or call.name == "deepspeed":
            continue
        fix = "Start it as srun bash -c '...' with $SLURM_NODEID as the rank"
        fix += ", or add --rdzv-backend=c10d." if call.name == "torchrun" else "."
        if each.rank and count(each.rank.value) is not None:
            message = f"Every node is told that it has rank {each.rank.value}, so the job hangs."
            yield Problem(script.locate(call, each.rank.written), message, fix)
        elif not each.rank:
            message = f"{call.name} is given no node rank, so every node takes 0 and the job hangs."
            yield Problem(call.line, message, fix, (), unless(call.name == "torchrun"))


@rule("error")
def variable_never_expanded(script: Script) -> Iterator[Problem]:
    """A variable is quoted for the task to expand, but no shell runs in the task."""
    for call in script.named("python", *LAUNCHERS):
        wrappers = {each.name for each in call.ancestors()}
        # A container's run script may evaluate its arguments once more.
        if not call.step or wrappers & {"apptainer", "singularity", "enroot"} or "-c" in call.words:
            continue
        for before, word in zip(call.words, call.arguments, strict=False):
            found = re.fullmatch(r"(-[\w-]+=)?\$\{?(SLURM_\w+|MASTER_\w+|\w*RANK)\}?(:\S+)?", word)
            if found:
                message = f"No shell runs in the task, so {call.name} gets ${found[2]} as it is."
                fix = "Wrap the command: srun bash -c '...'."
                number = call.name != "python" and re.search("rank|nodes|proc", found[1] or before)
                yield Problem(script.locate(call, found[2]), message, fix, (), unless(number))


@rule("error")
def localhost_master(script: Script) -> Iterator[Problem]:
    """On several nodes, the master address is `localhost` or is left to default to it."""
    for call, given, certain in _shared(script, "address", "MASTER_ADDR"):
        if found := re.match(r"(localhost|127\.0\.0\.1|0\.0\.0\.0)(:|$)", given.value):
            message = (
                f"On the other nodes, {found[1]} is not the node with rank 0, so the job hangs."
            )
            yield Problem(script.locate(call, found[1]), message, _SET_ONCE, (), unless(certain))
    for each in launchers(script):
        name = each.call.name
        if each.spans_nodes and each.complete and not each.address and name in _ADDRESS_FLAG:
            if not flag(each.call.words, "master_addr") and "--standalone" not in each.call.words:
                message = f"{name} is given no address and does not read MASTER_ADDR, so it uses localhost."
                fix = f"Add {_ADDRESS_FLAG[name]}=$MASTER_ADDR."
                yield Problem(each.call.line, message, fix, (), unless(name == "torchrun"))
        elif each.spans_nodes and "--standalone" in each.call.words:
            message = "--standalone makes each node look for the others on localhost."
            line = script.locate(each.call, "--standalone")
            yield Problem(line, message, "Use --rdzv-backend=c10d and --rdzv-endpoint instead.")


_ADDRESS_FLAG = {"torchrun": "--rdzv-endpoint", "mammoth_train": "--master_ip"}


@rule("error")
def master_per_task(script: Script) -> Iterator[Problem]:
    """Each task works out the master address from its own host name."""
    for call, given, certain in _shared(script, "address", "MASTER_ADDR"):
        names = _from_task(script, given.value)
        if (own := names & _OWN_NAME) and not any(re.search("scontrol|NODELIST", n) for n in names):
            message = "Each node takes its own name for the master's, so the job hangs."
            yield Problem(script.locate(call, *own), message, _SET_ONCE, (), unless(certain))


@rule("error")
def master_not_a_node(script: Script) -> Iterator[Problem]:
    """The master address is the whole node list, the login node, or empty."""
    assigned = {each.name for each in script.trace.assignments}
    for call, given, certain in _shared(script, "address", "MASTER_ADDR"):
        names = {origin.name for origin in script.trace.origins(given.value.partition(":")[0])}
        if names and names <= {"SLURM_JOB_NODELIST", "SLURM_NODELIST", "scontrol"}:
            if "NODELIST" in "".join(names) and PART.name not in names and "scontrol" not in names:
                message = "This is the list of all the nodes, such as gpu[01-04], not one host."
                yield Problem(
                    script.locate(call, "NODELIST"), message, _SET_ONCE, (), unless(certain)
                )
        elif names == {"SLURM_SUBMIT_HOST"}:
            message = "$SLURM_SUBMIT_HOST is the login node, where no rank runs."
            yield Problem(script.locate(call, *names), message, _SET_ONCE, (), unless(certain))
        elif names == {"MASTER_ADDR"} - assigned != set() and not script.sources_before(call.line):
            if not script.named("module", "ml"):
                message = "Neither Slurm nor this script sets MASTER_ADDR, so the address is empty."
                yield Problem(script.locate(call, "MASTER_ADDR"), message, _SET_ONCE, (), "warning")


@rule("error")
def random_port_per_task(script: Script) -> Iterator[Problem]:
    """Each task draws its own port or rendezvous id, so they never meet."""
    for role, what in (("port", "port"), ("meeting", "rendezvous id")):
        for call, given, _ in _shared(script, role, f"MASTER_{role.upper()}"):
            if chance := _from_task(script, given.value) & _CHANCE:
                message = f"Each task draws a {what} of its own, so they never meet."
                fix = "Choose it once, before srun, and export it."
                yield Problem(script.locate(call, *sorted(chance)), message, fix)


@rule("error")
def port_out_of_range(script: Script) -> Iterator[Problem]:
    """The master port is above 65535, needs root, or grows with the job id."""
    ports = [(e.call, e.port.value.rpartition(":")[2]) for e in launchers(script) if e.port]
    ports += [(call, call.environment.get("MASTER_PORT", "")) for call, _ in programs(script)]
    fix = "Use $((20000 + SLURM_JOB_ID % 10000))."
    for call, port in ports:
        number = count(port)
        names = {origin.name for origin in script.trace.origins(port)}
        if number and not 1024 <= number <= 65535:
            message = f"A job cannot listen on port {port}: it must be from 1024 to 65535."
            yield Problem(
                script.locate(call, port), message, fix, (), unless(call.name != "python")
            )
        elif not known(port) and names and names <= {"SLURM_JOB_ID", "SLURM_JOBID"}:
            message = "This port grows with the job id, and will pass 65535."
            yield Problem(script.locate(call, "PORT=", "port"), message, fix, (), "warning")


@rule("warning")
def ignored_launcher_option(script: Script) -> Iterator[Problem]:
    """Mammoth silently ignores `--master_addr`."""
    for call in script.named("mammoth_train"):
        if found := flag(call.words, "master_addr"):
            message = (
                f"Mammoth ignores {found[0]}, so other nodes look for the master on localhost."
            )
            yield Problem(script.locate(call, found[0]), message, "Use --master_ip.")
