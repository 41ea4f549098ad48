"""What each GPU vendor's software needs in a job. Fabric settings belong to the site's profile."""

import re

from alight.shell import Variable
from alight.sites.schema import NodeType, Vendor

_MODELS: dict[Vendor, str] = {
    "amd": r"(^|[^a-z])(mi\d{2,3}|gfx\d|radeon|instinct)",
    "intel": r"(^|[^a-z])(pvc|xpu|max[-_]?1[15]\d\d|ponte)",
}


def _cache(name: str, folder: str, reason: str) -> Variable:
    return Variable(name, f"$ALIGHT_NODE_TMP/{folder}".rstrip("/"), reason, expand=True)


_JIT = "Compiled kernels stay on the node: on a shared file system, ranks corrupt such caches."
_ANY_GPU = (
    _cache("TRITON_CACHE_DIR", "triton", _JIT),
    _cache("TORCHINDUCTOR_CACHE_DIR", "inductor", _JIT),
)
_QUIET_FAILURES = Variable(
    "NCCL_DEBUG", "WARN", "Without this, a failed collective gives no cause."
)
_BY_VENDOR: dict[Vendor, tuple[Variable, ...]] = {
    "nvidia": (
        _cache("CUDA_CACHE_PATH", "cuda", _JIT),
        Variable("CUDA_DEVICE_ORDER", "PCI_BUS_ID", "Number GPUs as Slurm and nvidia-smi do."),
        _QUIET_FAILURES,
    ),
    "amd": (
        _cache("MIOPEN_USER_DB_PATH", "miopen", _JIT),
        _cache("MIOPEN_CUSTOM_CACHE_DIR", "miopen", _JIT),
        _QUIET_FAILURES,
    ),
    "intel": (
        _cache("SYCL_CACHE_DIR", "sycl", _JIT),
        _cache("NEO_CACHE_DIR", "", _JIT),  # the driver does not create the folder
        Variable("CCL_ATL_TRANSPORT", "ofi", "Over libfabric, oneCCL needs no MPI launcher."),
        Variable("CCL_ZE_IPC_EXCHANGE", "sockets", "This IPC method also works in containers."),
    ),
}


def vendor_of(node: NodeType) -> Vendor:
    """Among features, `amd` and `intel` name the CPU; in a GPU's type they name the GPU."""
    gpu_type = (node.gpu_type or "").lower()
    words = [gpu_type, *map(str.lower, node.features)]
    guesses = (
        vendor
        for vendor, models in _MODELS.items()
        if vendor in gpu_type or any(re.search(models, word) for word in words)
    )
    return node.vendor or next(guesses, "nvidia")


def vendor_variables(vendor: Vendor, node: NodeType) -> tuple[Variable, ...]:
    variables = (*_ANY_GPU, *_BY_VENDOR[vendor])
    if vendor != "intel":
        return variables
    value, device = ("FLAT", "tile") if node.devices_per_gpu > 1 else ("COMPOSITE", "card")
    reason = f"One device, and so one rank, for each {device}."
    return (*variables, Variable("ZE_FLAT_DEVICE_HIERARCHY", value, reason, force=True))


def task_prefix(vendor: Vendor, node: NodeType, devices: int) -> tuple[str, ...]:
    """srun sets ZE_AFFINITY_MASK by cards, which would hide half of the tiles."""
    if vendor != "intel" or node.devices_per_gpu == 1:
        return ()
    return ("env", f"ZE_AFFINITY_MASK={','.join(map(str, range(devices)))}")


def thread_variables(cores: int) -> tuple[Variable, ...]:
    reason = "A thread for each of the task's own cores, not for each of the node's."
    return (Variable("OMP_NUM_THREADS", str(max(1, cores)), reason),)
