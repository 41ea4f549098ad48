"""Translate a simple sbatch script into the `alight run` line that does the same."""

import re
from pathlib import Path

from tree_sitter import Node

from alight.checks.commands import LAUNCHERS, flag, srun_options
from alight.checks.layout import wants_gpus
from alight.checks.script import Script
from alight.checks.trace import Call, known
from alight.checks.values import gres_gpus
from alight.errors import AlightError
from alight.shell import join, quote

_SAME = (
    "partition",
    "account",
    "qos",
    "constraint",
    "time",
    "mem",
    "cpus-per-task",
    "job-name",
    "dependency",
)
# alight works these out, or keeps the result in the run's folder.
_REPLACED = {
    *("nodes", "ntasks", "ntasks-per-node", "gres", "gpus", "gpus-per-node", "gpus-per-task"),
    *("output", "error", "open-mode", "no-requeue", "chdir"),
}
_OWN_VARIABLES = r"MASTER_\w+|WORLD_SIZE|(LOCAL_|NODE_)?RANK|OMP_NUM_THREADS|SRUN_CPUS_PER_TASK"
_HARMLESS = {
    "echo",
    "printf",
    "date",
    "set",
    "export",
    "hostname",
    "nvidia-smi",
    "pwd",
    "which",
    "deactivate",
}
_TORCHRUN_LAYOUT = r"--(nnodes|nproc.per.node|node.rank|rdzv.\w+|master.\w+|standalone)(=.*)?"


def run_line(source: str, path: Path, site: str | None) -> str:
    """Raises, with the reason, where the script does more than one line can say."""
    script = Script(source, path)
    try:
        return _translate(script, site)
    except _TooMuch as reason:
        fix = "Move the commands into a shell script, and give that to `alight run`."
        raise AlightError(
            f"{path} is more than one `alight run` line can say: {reason}.", fix
        ) from None


class _TooMuch(Exception):
    pass


def _translate(script: Script, site: str | None) -> str:
    if (
        not script.shell
        or script.root.has_error
        or script.header.strays
        or script.header.components[1:]
    ):
        raise _TooMuch("it is not a plain, valid shell script")
    if "array" in script.options:
        raise _TooMuch("it is an array, for which there is --sweep")
    if _has_plumbing(script.root):
        raise _TooMuch("it has a loop, a pipe or a redirection")
    folders = [script.options["chdir"]] if "chdir" in script.options else []
    modules: list[str] = []
    options = ["--site", site] if site else []
    work: list[Call] = []
    for call in script.trace.calls:
        text = script.trace.show(" ".join(call.words))
        if call.conditional or call.background:
            raise _TooMuch(f"line {call.line} runs in a branch or in the background")
        if (
            call.captured
            or call.name in _HARMLESS
            or re.search(r"conda\.sh|conda shell|module purge|conda deactivate", text)
        ):
            continue
        if call.name in ("python", *LAUNCHERS):
            work.append(call)
        elif (
            (call.name == "srun" and srun_options(call.words) is not None)
            or (call.step and "-c" in call.words)
            or text == "cd $SLURM_SUBMIT_DIR"
        ):
            continue
        elif work:
            raise _TooMuch(f"line {call.line} runs {call.name} after the program")
        elif call.name == "cd" and call.arguments:
            folders.append(call.arguments[0])
        elif call.words[:2] == ("module", "load"):
            modules += call.arguments[1:]
        elif call.words[1:2] == ("activate",) and len(call.words) == 3:
            options += ["--env", call.words[2]]
        elif call.name in ("source", ".") and call.words[-1].endswith("/bin/activate"):
            options += ["--env", call.words[-1].removesuffix("/bin/activate")]
        else:
            raise _TooMuch(f"line {call.line} runs {script.trace.show(call.name)}")
    if len(work) != 1:
        raise _TooMuch(f"it starts {len(work)} Python programs, not one")
    launch, command = _command(script, work[0])
    variables = {
        each.name: each.value
        for each in script.trace.assignments
        if each.name in script.trace.exported and not re.fullmatch(_OWN_VARIABLES, each.name)
    }
    variables |= {"ALIGHT_MODULES": join(modules)} if modules else {}
    words = [f"{name}={_word(script, value)}" for name, value in variables.items()]
    words += [
        _word(script, word) for word in ("alight", "run", *_request(script), *options, *launch)
    ]
    words += [_word(script, word, is_argument=True) for word in command]
    return "".join(f"cd {_word(script, folder)} && " for folder in folders) + " ".join(words)


def _has_plumbing(node: Node) -> bool:
    if node.type.endswith(("for_statement", "while_statement", "pipeline", "redirect")):
        return True
    return node.type != "command_substitution" and any(map(_has_plumbing, node.named_children))


def _request(script: Script) -> list[str]:
    given, layout = script.options, script.layout
    if not layout.nodes or (wants_gpus(given) and not layout.gpus_per_node):
        raise _TooMuch("it leaves the number of nodes or of GPUs on each to Slurm")
    words = ["--nodes", str(layout.nodes)] if layout.nodes > 1 else []
    if layout.gpus_per_node:
        spec = (
            gres_gpus(given.get("gres"))
            or given.get("gpus-per-node")
            or given.get("gpus")
            or given["gpus-per-task"]
        )
        kind = spec.rstrip("0123456789") if ":" in spec else ""
        words += ["--gpus-per-node" if words else "--gpus", f"{kind}{layout.gpus_per_node}"]
    others = ",".join(
        part for part in given.get("gres", "").split(",") if part and not gres_gpus(part)
    )
    if others:
        raise _TooMuch(f"it asks for the resource {others}")
    for each in {each.name or each.written: each for each in script.header.components[0]}.values():
        if each.name in _SAME:
            words += [f"--{each.name}", each.value or ""]
        elif each.name not in _REPLACED:
            name = f"--{each.name}" if each.name else each.written
            words.append(f"--sbatch={name}" + ("" if each.value is None else f"={each.value}"))
    return words


def _command(script: Script, call: Call) -> tuple[list[str], list[str]]:
    """The options that fix the process count, and the command."""
    layout = script.layout_of(call)
    arguments = list(call.arguments)
    if not layout.tasks_per_node or layout.nodes != script.layout.nodes:
        raise _TooMuch("its program runs on a part of the job")
    if call.name == "python":
        plain = arguments[:1] == ["-m"] or "".join(arguments[:1]).endswith(".py")
        command = arguments if plain else ["python", *arguments]
        if layout.tasks == 1:
            return (["--launcher", "single"] if (layout.gpus or 0) > 1 else []), command
        return ["--ranks-per-node", str(layout.tasks_per_node)], command
    start = next(
        (i for i, word in enumerate(arguments) if word.endswith(".py") or word == "-m"), None
    )
    own = [word for word in arguments[:start] if word.startswith("-")]
    if (
        call.name != "torchrun"
        or start is None
        or not all(re.fullmatch(_TORCHRUN_LAYOUT, w) for w in own)
    ):
        return [], list(call.words)
    workers = (flag(arguments[:start], "nproc_per_node") or ("", "1"))[1]
    ranks = [] if workers in ("gpu", "auto") else ["--ranks-per-node", workers]
    return ["--launcher", "torchrun", *ranks], arguments[start:]


def _word(script: Script, value: str, *, is_argument: bool = False) -> str:
    """Quoted for the user's shell, which has the job's own variables except Slurm's."""
    for piece in set(value):
        if script.trace.show(piece) in ("$SLURM_JOB_ID", "$SLURM_JOBID") and is_argument:
            value = value.replace(piece, "{run}")
    parts = []
    for piece in re.findall(r"^~/|[\0-\uffff]+|.", value, re.DOTALL) or [""]:
        source = script.trace.show(piece)
        if known(piece):
            parts.append(piece if piece == "~/" else quote(piece))
        elif re.fullmatch(r"\$(?!SLURM|RANDOM|MASTER_)[A-Za-z]\w*", source) and {
            o.name for o in script.trace.origins(piece)
        } == {source[1:]}:
            parts.append(f'"{source}"')
        else:
            raise _TooMuch(f"only the job knows {source}")
    return "".join(parts)
