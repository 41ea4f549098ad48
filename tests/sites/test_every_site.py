"""One project on every site: the script as text, and really run on the lab in that site's shape."""

import json
import os
import re
from pathlib import Path

import pytest

from alight.sites.profiles import profile_names, read_profile
from tests.sites import standins
from tests.sites.standins import JOBS
from tests.support.shape import reshaped

GOLDEN = Path(__file__).parents[1] / "golden"
LUMI_MASKS = (
    "--cpu-bind=mask_cpu:0x00fe000000000000,0xfe00000000000000,0x0000000000fe0000,"
    "0x00000000fe000000,0x00000000000000fe,0x000000000000fe00,0x000000fe00000000,0x0000fe0000000000"
)
REPORT = """
    import json, os, resource, socket
    seen = dict(os.environ, host=socket.gethostname(), cores=sorted(os.sched_getaffinity(0)))
    seen["open_files"] = resource.getrlimit(resource.RLIMIT_NOFILE)
    with open(f"rank-{os.environ['RANK']}.json", "w") as file:
        json.dump(seen, file)
"""
EXPECTED = {
    "nvidia": {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "NCCL_DEBUG": "WARN"},
    "amd": {"ROCR_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7", "NCCL_SOCKET_IFNAME": "hsn0,hsn1,hsn2,hsn3"},
    "intel": {
        "ZE_AFFINITY_MASK": "0,1,2,3,4,5,6,7",
        "ZE_FLAT_DEVICE_HIERARCHY": "FLAT",
        "CCL_ZE_IPC_EXCHANGE": "sockets",
        "FI_PROVIDER": "tcp",
    },
}
CACHES = {"nvidia": "CUDA_CACHE_PATH", "amd": "MIOPEN_USER_DB_PATH", "intel": "SYCL_CACHE_DIR"}
MODULES = {
    "dawn": "rhel9/default-dawn",
    "lise": "NHRZIBenv:slurm:sw.a100.el9",
    "taurus": "modenv/ml",
}


def test_every_profile_has_a_job():
    assert sorted(JOBS) == profile_names()


@pytest.mark.parametrize("name", JOBS)
def test_golden_script(local, name):
    """After a deliberate change, run this with UPDATE_GOLDEN=1 and read the difference."""
    options, nodes, ranks, cpus = JOBS[name]
    local.write("requirements.txt", "torch\n")
    local.write("train.py", "import torch.distributed as dist\n\ndist.init_process_group()\n")
    words = ("--dry-run", "--site", name, *options.split(), "--time", "6h", "train.py", "--lr", "1")
    plan = local.json("run", *words)
    assert (plan["site"], plan["nodes"], plan["ranks_per_node"]) == (name, nodes, ranks)
    assert f"#SBATCH --cpus-per-task={cpus}" in plan["script"]
    assert (LUMI_MASKS in plan["script"]) == (name == "lumi")
    assert "error" not in {finding["severity"] for finding in plan["findings"]}

    run_id = re.search(r"ALIGHT_RUN_ID=(\S+)", plan["script"])[1]
    script = plan["script"].replace(run_id, "RUN").replace(str(local.top), "/users/me")
    golden = GOLDEN / f"{name}.sbatch"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(script)
    assert script == golden.read_text()


@pytest.mark.parametrize("name", JOBS)
def test_job_runs_in_the_sites_shape(cluster, name):
    options, nodes, ranks, cpus = JOBS[name]
    site = read_profile(name)
    vendor = {"lumi": "amd", "dawn": "intel"}.get(name, "nvidia")
    standins.install(cluster, site)
    # What cannot be had here: the image, a second architecture, and cores for the real masks.
    local_facts = 'retired = ""\nimage = ""\nmodule_paths = []\nbuild_in_job = false\n'
    real_cores = sorted(os.sched_getaffinity(0))
    bound = [real_cores[rank % len(real_cores)] for rank in range(ranks)]
    if name == "lumi":
        masks = [hex(1 << core) for core in bound]
        local_facts += f"node_types.mi250x.cpu_masks = {json.dumps(masks)}\n"
        options, cpus = f"{options} --cpus-per-task 1", 1
    cluster.write(f"../config/alight/sites/{name}.toml", local_facts)
    cluster.write("report.py", REPORT)

    with reshaped(cluster, standins.slurm_conf(site)):
        cluster.finish("--site", name, *options.split(), "--time", "10m", "report.py")

    reports = [
        json.loads((cluster.folder / f"rank-{rank}.json").read_text())
        for rank in range(nodes * ranks)
    ]
    assert len({report["host"] for report in reports}) == nodes
    gpus = ranks // 2 if vendor == "intel" else ranks
    threads = {"lise": 2, "taurus": 4}.get(name, 1)
    for rank, seen in enumerate(reports):
        expected = EXPECTED[vendor] | {
            "WORLD_SIZE": str(nodes * ranks),
            "LOCAL_RANK": str(rank % ranks),
            "LOCAL_WORLD_SIZE": str(ranks),
            "host": reports[rank - rank % ranks]["host"],
            "MASTER_ADDR": reports[0]["host"],
            "SLURM_CPUS_PER_TASK": str(cpus),
            "SLURM_GPUS_ON_NODE": str(gpus),
            "OMP_NUM_THREADS": str(cpus // threads),
            "STAND_INS": MODULES.get(name),
        }
        assert {key: seen.get(key) for key in expected} == expected
        assert seen[CACHES[vendor]].startswith(seen["ALIGHT_NODE_TMP"] + "/")
        if name == "lumi":
            assert seen["cores"] == [bound[rank % ranks]]
        if name == "dawn":
            assert seen["open_files"][0] == min(1_000_000, seen["open_files"][1])
