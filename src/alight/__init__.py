"""Take an ML project to any Slurm cluster and make it run right the first time.

The names below are imported on first use, so that the command line starts quickly.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from alight.api import find, list_runs, plan, retry, submit
    from alight.errors import AlightError, Refusal, UsageError
    from alight.executor.executor import Executor
    from alight.executor.futures import JobFailed
    from alight.planning.plan import Plan
    from alight.runs.run import Run

__all__ = [
    "AlightError",
    "Executor",
    "JobFailed",
    "Plan",
    "Refusal",
    "Run",
    "UsageError",
    "find",
    "list_runs",
    "plan",
    "retry",
    "submit",
]

_MODULES = {
    **dict.fromkeys(("find", "list_runs", "plan", "retry", "submit", "Run"), "api"),
    **dict.fromkeys(("AlightError", "Refusal", "UsageError"), "errors"),
    "Executor": "executor.executor",
    "JobFailed": "executor.futures",
    "Plan": "planning.plan",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "node":
        return import_module("alight.node")
    if name not in _MODULES:
        raise AttributeError(f"module 'alight' has no attribute {name!r}")
    return getattr(import_module(f"alight.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
