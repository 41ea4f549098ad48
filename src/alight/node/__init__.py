"""Code that runs inside the job: standard library only, Python 3.8 or later.

A job can `import alight.node` whether or not alight is installed in its environment. Outside a
job, the functions here describe one lone process.
"""

import os


def rank() -> int:
    """This process's place among all the job's ranks, from 0."""
    return int(os.environ.get("RANK") or os.environ.get("ALIGHT_TASK", "0"))


def local_rank() -> int:
    """Its place among the ranks on its node."""
    return int(os.environ.get("LOCAL_RANK") or os.environ.get("ALIGHT_LOCAL_TASK", "0"))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE") or os.environ.get("ALIGHT_TASKS", "1"))


def device() -> str:
    """The PyTorch device that this rank should use, such as "cuda:1", "xpu:0" or "cpu"."""
    try:
        import torch
    except ImportError:
        return "cpu"
    for kind in ("cuda", "xpu"):
        backend = getattr(torch, kind, None)
        if backend and backend.is_available():
            return f"{kind}:{local_rank() % backend.device_count()}"
    return "cpu"


def should_checkpoint() -> bool:
    """True from the moment that the job's end is near. Ranks may learn it a moment apart."""
    return os.path.exists(os.environ.get("ALIGHT_CHECKPOINT_NOTICE", ""))


def tell(message: str) -> None:
    """Write one of alight's own lines to the job's log."""
    os.write(2, os.fsencode(f"alight: {message}\n"))
