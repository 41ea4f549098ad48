"""Launchers whose tasks run the user's command as it is."""

import re

from alight.errors import Finding
from alight.planning.launching import frameworks
from alight.planning.launching.request import Launch, Request, on_node, refuse
from alight.project.code import Code
from alight.project.command import runnable
from alight.shell import Variable

_WRAPPERS = ("env", "uv", "poetry", "pixi", "conda")
_ONE_NODE = (
    r"(?m)^[^#\n]*(--standalone|--nnodes(?=[= ]1\b)"
    r"|--(?:rdzv[-_]endpoint|master[-_]addr)(?=[= ]\W?(?:localhost|127\.0\.0\.1)))"
)
_NODE_RANK = r"(machine|node)[-_]rank"


def single(request: Request) -> Launch:
    allocation, unreached = request.allocation, request.signs.unreached
    fix = (
        "If it can work as one of several ranks, pass --launcher ranks; if it starts its own"
        " workers, --launcher per-node."
    )
    if request.is_inferred and request.code.shell is not None:
        fix = f"Name the Python script instead of the shell script. {fix}"
    if request.is_inferred and unreached:
        fix = f"{unreached}, but nothing seems to call that. {fix}"
    if request.nodes > 1:
        message = f"One process would use only 1 of the {request.nodes} nodes."
        raise refuse("idle-nodes", message, f"Ask for one node. {fix}")
    message = (
        f"One process will get all {allocation.devices_per_node} GPUs, and most programs use"
        " only the first."
    )
    idle = Finding("idle-gpus", "warning", message, f"Ask for one GPU. {fix}")
    return Launch(
        command=runnable(request.command.words),
        variables=tuple(frameworks.own_process_variables(request)),
        findings=(idle,) if allocation.devices_per_node > 1 else (),
    )


def ranks(request: Request) -> Launch:
    command, workers = runnable(request.command.words), request.allocation.tasks_per_node
    if request.command.launcher and workers > 1:
        program = " ".join(request.command.starter or command[:1])
        message = f"Each of the {workers} ranks on a node would start {program}'s workers again."
        raise refuse("launcher-twice", message, "Leave out --launcher ranks.")
    is_alone = request.is_inferred and request.nodes * workers == 1
    if is_alone and frameworks.runs_as_plain_script(request):
        return Launch(command=command, variables=tuple(frameworks.own_process_variables(request)))
    return Launch(
        command=command,
        ranks=True,
        ranks_per_node=workers,
        variables=(
            *frameworks.group_variables(request, workers),
            *frameworks.watch_variables(request, workers),
        ),
        findings=tuple(frameworks.group_findings(request, workers)),
    )


def per_node(request: Request) -> Launch:
    command, shell = runnable(request.command.words), wrapper_text(request.code)
    is_tensorflow = bool(request.signs.of("tensorflow"))
    workers = 1 if is_tensorflow else request.workers
    variables = [*request.threads(workers), *frameworks.own_process_variables(request)]
    variables += frameworks.watch_variables(request, workers)
    launcher = launcher_in_shell(shell)
    if launcher in ("torchrun", "torch.distributed"):
        if request.nodes > 1 and (option := re.search(_ONE_NODE, shell)):
            message = f"The script starts torchrun for one node, on each of {request.nodes}."
            raise refuse("ranks-apart", message, f"Remove {option[1]} from it.")
        reason = "Where the script gives torchrun no counts, it uses the job's."
        variables += [
            Variable("PET_NNODES", str(request.nodes), reason, force=True),
            Variable("PET_NPROC_PER_NODE", str(workers), force=True),
            *frameworks.group_variables(request, workers),
        ]
        line = (
            'PET_NODE_RANK="$NODE_RANK" PET_MASTER_ADDR="$MASTER_ADDR"'
            ' PET_MASTER_PORT="$MASTER_PORT" exec "$@"'
        )
        command = on_node(line, *command)
    findings = [*frameworks.address_findings(request)] if request.is_inferred else []
    is_apart = launcher in ("accelerate", "deepspeed") and not re.search(_NODE_RANK, shell)
    if is_apart and request.is_inferred and request.nodes > 1:
        message = f"The script would start {launcher} separately on each of {request.nodes} nodes."
        fix = f"Give its {launcher} line as the command, and alight places it."
        findings.append(Finding("ranks-apart", "error", message, fix))
    return Launch(
        command=command,
        ranks_per_node=workers,
        variables=tuple(variables),
        findings=tuple(findings),
    )


def wrapper_text(code: Code) -> str:
    """The shell script, or a command line like `uv run torchrun`, that may start a launcher."""
    words = runnable(code.command.words)
    return code.shell or (" ".join(words) if words[0] in _WRAPPERS else "")


def launcher_in_shell(text: str) -> str | None:
    pattern = (
        r"(?m)^[^#\n]*?(?<![\w-])(torchrun|torch\.distributed(?=\.(?:run|launch))"
        r"|accelerate(?= +launch)|(?<!install )deepspeed(?= )|mammoth_train)\b"
    )
    return match[1] if text and (match := re.search(pattern, text)) else None
