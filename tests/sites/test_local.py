"""Finding this machine's GPUs, in stand-ins for /dev and /sys."""

import pytest

from alight.planning import fit_local
from alight.planning.fit import fit
from alight.project.settings import Settings
from alight.sites import local
from alight.sites.local import VISIBILITY, visible_gpus

KFD = "sys/class/kfd/kfd/topology/nodes"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in VISIBILITY.values():
        monkeypatch.delenv(name, raising=False)

    def having(files):
        for name, text in {"dev/null": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return having


def test_nvidia(machine, monkeypatch):
    root = machine(dict.fromkeys(("dev/nvidia0", "dev/nvidia5", "dev/nvidiactl"), ""))
    assert visible_gpus(root) == ("nvidia", ["0", "1"])
    for listed, expected in (("1", ["1"]), ("", []), ("-1", []), ("GPU-ab, 0", ["GPU-ab", "0"])):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
        assert visible_gpus(root) == ("nvidia", expected)


def test_amd(machine):
    nodes = {f"{KFD}/{i}/properties": f"simd_count {n}\n" for i, n in enumerate((0, 440, 440))}
    assert visible_gpus(machine({"dev/kfd": "", **nodes})) == ("amd", ["0", "1"])


def test_intel_card_but_not_built_in_graphics(machine):
    addresses = ("0000:00:02.0", "0000:3a:00.0")
    root = machine({f"sys/devices/{address}/vendor": "0x8086\n" for address in addresses})
    for number, address in enumerate(addresses):
        (node := root / f"sys/class/drm/renderD{128 + number}").mkdir(parents=True)
        (node / "device").symlink_to(root / "sys/devices" / address)
    assert visible_gpus(root) == ("intel", ["0"])


@pytest.mark.parametrize(("gpus", "visible"), [(None, ""), (2, "4,6")])
def test_job_sees_only_the_gpus_it_asked_for(monkeypatch, gpus, visible):
    for module in (local, fit_local):
        monkeypatch.setattr(module, "visible_gpus", lambda: ("nvidia", ["4", "6", "7"]))
    allocation = fit(Settings(gpus=gpus), local.local_site(), "per-device")
    assert allocation.tasks_per_node == (gpus or 1)
    assert f"export CUDA_VISIBLE_DEVICES={visible or repr('')}" in [
        variable.export() for variable in allocation.variables
    ]
