"""Shell habits that work at a prompt, but not in a batch job."""

import re
from collections.abc import Iterator

from alight.checks.commands import CONTAINERS, LAUNCHERS, SHELLS
from alight.checks.rule import Problem, rule, unless
from alight.checks.script import Script
from alight.checks.trace import STEPS, Call, Origin
from alight.checks.values import ranges

_WORK = {"python", "Rscript", "julia", *STEPS, *LAUNCHERS, *CONTAINERS}
_INSTANT = {
    *("echo", "printf", "date", "export", "local", "cd", "popd", "pwd", "set", "exit", "true"),
    *("hostname", "conda", "deactivate", "module", "mkdir", "ls", "disown", "trap", "nvidia-smi"),
}
_BUILTINS = {"source", ".", "export", "module", "ml", "ulimit", "activate"}


def _is_instant(call: Call) -> bool:
    brief = call.name == "sleep" and re.fullmatch(r"\d\d?s?", "".join(call.arguments))
    return bool(brief) or call.name in _INSTANT


@rule("error")
def background_without_wait(script: Script) -> Iterator[Problem]:
    """The script ends while its work runs in the background, and Slurm kills that work."""
    abandoned = None
    for call in reversed(script.trace.calls):
        if call.captured or (call.parent and not call.background):
            continue
        if call.background and call.name in _WORK:
            abandoned = abandoned or call
        elif not (call.background or _is_instant(call)):
            break
    if abandoned and script.options and not script.named("wait", "kill", "squeue"):
        message = "The script ends without waiting for this, so Slurm kills it at once."
        line = script.locate(abandoned, " &")
        yield Problem(
            line, message, "End the script with `wait`.", (), unless(not abandoned.conditional)
        )


@rule("warning")
def conda_without_hook(script: Script) -> Iterator[Problem]:
    """`conda activate` needs a shell function that a batch shell does not inherit. Quiet after
    anything that may define it: a module, a sourced file or a login shell."""
    if re.search(r"\s(-\w*[li]|--login)", script.lines[0]):
        return
    for call in script.trace.calls:
        if call.name in ("source", ".", "eval", "module", "ml") and call.arguments != ("purge",):
            return
        if call.name in SHELLS and re.search(
            r"(^| )(-\w*[li]|--login)\b", " ".join(call.arguments[:2])
        ):
            return
        if call.name in ("conda", "mamba", "micromamba") and call.arguments[:1] == ("activate",):
            hook = "shell.bash hook" if call.name == "conda" else "shell hook --shell bash"
            message = (
                f"A batch shell has no {call.name} hook: this fails, and the wrong Python runs."
            )
            line = script.locate(call, "activate")
            yield Problem(line, message, f'Put eval "$({call.name} {hook})" before it.')
            return


@rule("error")
def lost_activation(script: Script) -> Iterator[Problem]:
    """An environment is activated, or a module loaded, in a process that ends straight away."""
    for call in script.trace.calls:
        runs = call.name in SHELLS and re.fullmatch(r"\S*bin/activate", "".join(call.arguments[:1]))
        if runs or (call.name == "activate" and "/" in call.words[0]):
            message = "Run as a program, activate changes nothing: the wrong Python runs later."
            yield Problem(call.line, message, "Use `source` on it.")
        elif call.parent and call.parent.name in STEPS:
            if call.name in _BUILTINS or call.words[:2] == ("conda", "activate"):
                message = (
                    f"{call.parent.name} starts programs; `{call.name}` must run in the shell."
                )
                yield Problem(
                    call.line, message, f"Remove {call.parent.name}: tasks inherit the result."
                )


@rule("warning")
def interactive_command(script: Script) -> Iterator[Problem]:
    """A command expects a terminal. The lines after it do not run inside it."""
    for call in script.trace.calls:
        if call.has_input or call.conditional or not script.options:
            continue
        if call.name in CONTAINERS and call.arguments[:1] == ("shell",) and "-c" not in call.words:
            fix = f"Use `{call.name} exec IMAGE COMMAND`."
        elif call.name in SHELLS and call.step and set(call.arguments) <= {"-i", "-l"}:
            fix = "Give srun the command itself."
        elif call.name == "salloc":
            fix = "Put its options in #SBATCH lines."
        else:
            continue
        message = "This opens an interactive shell; in a batch job the next lines run outside it."
        yield Problem(call.line, message, fix)


@rule("warning")
def script_location(script: Script) -> Iterator[Problem]:
    """Slurm runs a copy of the script, so `$0` points into its spool folder."""
    if not script.options or re.search("SLURM_SUBMIT_DIR|scontrol show job", script.text):
        return
    for call in script.named("dirname"):
        if not call.conditional and script.trace.origins("".join(call.arguments)) & {
            Origin("0", False),
            Origin("BASH_SOURCE", False),
        }:
            message = "Slurm runs a copy of this script, so this is its spool folder, not yours."
            yield Problem(call.line, message, "Use $SLURM_SUBMIT_DIR.")


@rule("warning")
def signal_not_trapped(script: Script) -> Iterator[Problem]:
    """A `trap` for `--signal` cannot fire in time: without `B:` the batch shell gets no signal,
    and bash runs no trap while a command is in the foreground."""
    asked = re.fullmatch(
        r"(?i)(?:([RB]+):)?(?:SIG)?(USR[12])(@\d*)?", script.options.get("signal", "")
    )
    traps = [
        c for c in script.named("trap") if asked and asked[2].upper() in "".join(c.arguments[1:])
    ]
    if not asked or not (traps := [call for call in traps if not call.parent]):
        return
    work = [c for c in script.trace.calls if c.name in _WORK and c.line > traps[0].line]
    if "B" not in (asked[1] or "").upper():
        message = "Without B:, the signal goes to the job's steps and never to the script's trap."
        yield Problem(
            script.header.line("signal"), message, f"Write --signal=B:{asked[2]}{asked[3] or ''}."
        )
    elif work and not any(call.background for call in script.trace.calls):
        message = "Bash runs the trap only after this command ends, which is too late."
        yield Problem(work[-1].line, message, "End the command with &, and put `wait` after it.")


@rule("warning")
def array_index_out_of_range(script: Script) -> Iterator[Problem]:
    """The array has a task for which a list in the script has no element."""
    last = max((last for _, last in ranges(script.options.get("array", ""))), default=-1)
    for pick in script.trace.picks:
        if last >= pick.length and ":" not in script.options["array"] and script.shell == "bash":
            message = (
                f"{pick.name} has elements 0 to {pick.length - 1}, so task {last} gets nothing."
            )
            yield Problem(pick.line, message, f"Use --array=0-{pick.length - 1}.")


@rule("note")
def array_index_unused(script: Script) -> Iterator[Problem]:
    """The script never mentions `SLURM_ARRAY_TASK_ID`, so all its tasks may do the same."""
    array = script.options.get("array", "")
    if array and not array.endswith("%1") and "SLURM_ARRAY_TASK_ID" not in script.text:
        message = "Every task runs the same command, unless the program reads its index itself."
        yield Problem(script.header.line("array"), message, "Pass it $SLURM_ARRAY_TASK_ID.")
