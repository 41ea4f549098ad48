"""Which build of PyTorch suits which GPUs."""

from alight.envs.environment import EnvSpec
from alight.errors import Finding, Severity

PYPI = ""
_PLATFORMS = {"nvidia": "CUDA", "amd": "ROCm", "intel": "XPU", None: "CPU"}
_ROCM = ("rocm7.2", "rocm7.1", "rocm7.0", "rocm6.4", "rocm6.3", "rocm6.2.4", "rocm6.2", "rocm6.1")
_BLACKWELL = ("b100", "b200", "b300", "b40", "gb10", "pro6000", "5090", "5080")


def torch_backends(spec: EnvSpec) -> tuple[str, ...]:
    """uv's names for PyTorch's indexes, in the order to try. Each has only some releases."""
    if spec.vendor == "nvidia":
        # CUDA 13, PyPI's build, needs driver 580 and has dropped the V100; 12.6 lacks Blackwell.
        model = "".join(filter(str.isalnum, spec.gpu.lower()))
        is_new = any(name in model for name in _BLACKWELL)
        return ("cu130", "cu128", PYPI) if is_new else ("cu126", PYPI)
    return {"amd": (*_ROCM, "rocm6.0"), "intel": ("xpu",)}.get(spec.vendor or "", ("cpu", PYPI))


def torch_platform(version_py: str) -> str:
    """CUDA, ROCm, XPU or CPU, from the text of torch/version.py."""
    values = {
        line.partition("=")[0].partition(":")[0].strip(): line.partition("=")[2].strip(" '\"")
        for line in version_py.splitlines()
    }
    for key, platform in (("hip", "ROCm"), ("cuda", "CUDA"), ("xpu", "XPU")):
        if values.get(key, "") not in ("", "None"):
            return platform
    return "XPU" if "cxx11.abi" in values.get("__version__", "") else "CPU"  # Intel's, before 2.5


def check_torch(spec: EnvSpec, version_py: str, *, used: bool) -> tuple[Finding, ...]:
    """Another vendor's build is an error if the job uses torch: it would leave the GPUs idle."""
    wanted = _PLATFORMS[spec.vendor]
    if not (version_py and spec.vendor) or (found := torch_platform(version_py)) == wanted:
        return ()
    index = f"https://download.pytorch.org/whl/{torch_backends(spec)[0]}"
    severity: Severity = "error" if used and found != "CPU" else "warning"
    message = f"The environment's torch is a {found} build, but the job's GPUs need {wanted}."
    fix = (
        f"Install torch from {index}, or leave out --env."
        if spec.existing
        else f"Use a module or image with a {wanted} torch, or give pip the index {index}."
    )
    return (Finding("torch-build", severity, message, fix),)
