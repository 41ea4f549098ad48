"""The machine that alight runs on, as a site with one node."""

import os
import re
from pathlib import Path

from alight.sites.schema import LOCAL, NodeType, Site, Vendor
from alight.slurm.command import SlurmError, call

# Which variable hides a vendor's GPUs from a process.
VISIBILITY: dict[Vendor, str] = {
    "nvidia": "CUDA_VISIBLE_DEVICES",
    "amd": "ROCR_VISIBLE_DEVICES",
    "intel": "ZE_AFFINITY_MASK",
}
_INTEL = "0x8086"


def local_site() -> Site:
    vendor, gpus = visible_gpus()
    machine = NodeType(
        count=1,
        arch={"arm64": "aarch64"}.get(os.uname().machine, os.uname().machine),
        cpus=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        gpus=len(gpus),
        vendor=vendor,
    )
    return Site(
        name=LOCAL,
        title="This machine",
        node_types={LOCAL: machine},
        free=True,
        online=True,
        is_here=True,
    )


def visible_gpus(root: Path = Path("/")) -> tuple[Vendor | None, list[str]]:
    """The GPUs that a program started now would see, as their vendor's variable names them."""
    counts: dict[Vendor, int] = {
        "nvidia": _count_nvidia(root),
        "amd": _count_amd(root),
        "intel": _count_intel(root),
    }
    for vendor, count in counts.items():
        if count:
            listed = os.environ.get(VISIBILITY[vendor], ",".join(map(str, range(count))))
            names = [name.strip() for name in listed.split(",")]
            return vendor, [name for name in names if re.match(r"\d|GPU-|MIG-", name)]
    return None, []


def _count_nvidia(root: Path) -> int:
    """Device files appear only once the driver has been used, and never under WSL."""
    devices = os.listdir(root / "dev")
    if files := sum(bool(re.fullmatch(r"nvidia\d+", name)) for name in devices):
        return files
    if "dxg" not in devices and not (root / "proc/driver/nvidia").exists():
        return 0
    try:
        return len(re.findall(r"^GPU \d", call(["nvidia-smi", "--list-gpus"]), re.M))
    except SlurmError:
        return 0


def _count_amd(root: Path) -> int:
    """The compute driver lists CPUs too, with no SIMD units."""
    if not os.access(root / "dev/kfd", os.R_OK):
        return 0
    nodes = (root / "sys/class/kfd/kfd/topology/nodes").glob("*/properties")
    readable = (path.read_text() for path in nodes if os.access(path, os.R_OK))
    return sum(bool(re.search(r"^simd_count [1-9]", text, re.M)) for text in readable)


def _count_intel(root: Path) -> int:
    """Cards only: the graphics built into a CPU always sit at PCI address 00:02.0."""
    devices = (path.resolve() for path in (root / "sys/class/drm").glob("renderD*/device/vendor"))
    return sum(
        path.read_text().strip() == _INTEL and not path.parent.name.endswith(":00:02.0")
        for path in devices
    )
