"""Usage and stalls in real jobs. The lab has no GPUs, so a script stands in for nvidia-smi."""

import pytest

from alight.units import MIB
from tests.support.stacks import TORCH, stack
from tests.support.workspace import until

# Each task holds 200 MB, shares it with a forked worker, and burns 1 s of CPU in each process.
KNOWN = """
    import os, time
    data = b"x" * (200 * 2**20)
    child = os.fork()
    while time.process_time() < 1:
        pass
    time.sleep(3)
    if child:
        os.wait()
"""
SMI = """\
    #!/bin/sh
    echo "90, 40, 2048, 40960, 250.0"
    echo "0, 0, 4, 40960, 55.0"
"""


def test_known_cpu_and_memory_on_two_nodes(cluster):
    cluster.write("known.py", KNOWN)
    tools = cluster.write("bin/nvidia-smi", SMI, mode=0o755).parent
    path = {"PATH": f"{tools}:{cluster.variables['PATH']}"}
    request = ["-N2", "--ranks-per-node", "2", "--gpus-per-node", "2", "-c2", "--mem", "4G"]
    run = cluster.finish(*request, "-t", "1h", "known.py", env=path)
    usage = cluster.json("usage", "--html", "usage.html")
    assert usage["cpu_seconds"] == pytest.approx(8, rel=0.1)
    assert [node["peak_memory"] for node in usage["nodes"]] == [
        pytest.approx(400 * MIB, rel=0.1)
    ] * 2
    assert [gpu["load"] for node in usage["nodes"] for gpu in node["gpus"]] == [90, 0, 90, 0]
    assert len(list(cluster.home.glob(f"runs/{run['id']}/usage-*"))) == 2

    hours = usage["elapsed"] / 3600
    assert usage["cost"]["amount"] == pytest.approx(2 * (4 + 2 * 150) * hours)
    gpus, *_, memory, time = usage["fitted"]["options"]
    assert (gpus, time) == ("--gpus-per-node 1", "--time 5m")
    assert memory in ("--mem 512M", "--mem 768M")
    assert usage["fitted"]["saving"]["amount"] == pytest.approx(2 * 150 * hours, rel=0.02)
    shown = cluster.alight("usage").stdout
    assert "Idle GPUs" in shown and "GPU power (W)" in shown
    assert "<svg" in (cluster.folder / "usage.html").read_text()


def test_live_usage_without_a_vendor_tool(cluster):
    cluster.write("hold.py", "import time\ndata = b'x' * 2**27\ntime.sleep(300)")
    cluster.alight("run", "-c1", "--gpus", "1", "hold.py")
    until(lambda: any(cluster.home.glob("runs/*/usage-*")))
    until(lambda: any(node["peak_memory"] > 2**27 for node in cluster.json("usage")["nodes"]))
    usage = cluster.json("usage")
    assert (usage["state"], usage["source"], usage["fitted"]) == ("running", "samples", None)
    assert "not measured" in cluster.alight("usage").stdout


def test_job_that_alight_did_not_start(cluster):
    cluster.write("known.py", KNOWN.replace("os.fork()", "0").replace("sleep(3)", "sleep(5)"))
    cluster.write("job.sh", "#!/bin/sh\nsrun python known.py")
    job = cluster.run("sbatch", "--parsable", "-N2", "--ntasks-per-node=2", "job.sh").stdout.strip()
    until(lambda: cluster.run("sacct", "-nPo", "state", "-j", job).stdout == "COMPLETED\n" * 3)
    usage = cluster.json("usage", job)
    assert (usage["source"], usage["held"]["nodes"]) == ("accounting", 2)
    assert usage["cpu_seconds"] == pytest.approx(4, rel=0.1)
    assert usage["nodes"][0]["peak_memory"] == pytest.approx(420 * MIB, rel=0.1)
    assert "accounting" in cluster.alight("usage", job).stdout


LOCKED = """
    import ctypes, os, threading
    def deadlock():
        libc, lock = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
        libc.pthread_mutex_lock(lock)
        libc.pthread_mutex_lock(lock)
    if os.environ["RANK"] == "2":
        deadlock()
    threading.Event().wait()
"""


def test_deadlocked_rank_is_named(anywhere):
    anywhere.write("locked.py", LOCKED)
    shape = ["-N2", "--ranks-per-node", "2"] if anywhere.on_lab else ["--ranks-per-node", "4"]
    run = anywhere.finish(*shape, "--stall-timeout", "3s", "locked.py", state="failed")
    assert all(f"stack of rank {rank} " in run["log"] for rank in range(4)), run["log"]
    found = anywhere.json("why", status=1)
    assert (found["cause"], found["rank"]) == ("stalled", 2)
    assert "line 6 in deadlock" in found["summary"]


def test_job_is_not_stalled_while_one_rank_prints_or_works(cluster):
    script = """
        import os, time
        if os.environ["RANK"] == "0":
            while not os.path.exists("done"):
                time.sleep(0.2)
        else:
            for _ in range(24):
                print("tick")
                time.sleep(0.3)
            for _ in range(70):
                sum(range(1_000_000))
                time.sleep(0.1)
            open("done", "w")
    """
    cluster.write("busy.py", script)
    run = cluster.finish("-N2", "-c1", "--ranks-per-node", "1", "--stall-timeout", "4s", "busy.py")
    assert "stack of" not in run["log"]


@pytest.mark.heavy
def test_rank_that_skips_a_collective_is_named(cluster):
    script = """
        import queue, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        if dist.get_rank() == 1:
            queue.Queue().get()
        dist.all_reduce(torch.ones(1))
    """
    cluster.write("skip.py", script)
    options = ["-N2", "-c1", "--env", stack(*TORCH), "--stall-timeout", "8s"]
    for launcher in ("ranks", "torchrun"):
        run = cluster.finish(*options, "--launcher", launcher, "skip.py", state="failed")
        found = cluster.json("why", status=1)
        assert (found["cause"], found["rank"]) == ("stalled", 1), run["log"]
