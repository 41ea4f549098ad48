"""Every way in which a job can end, for real, with and without Slurm's help afterwards."""

import re
import signal
from pathlib import Path

import pytest

from tests.support import lab, shape
from tests.support.stacks import TORCH, stack
from tests.support.workspace import until

SLEEP = ("bash", "-c", "echo started; sleep 600")


def shim(workspace, name, body):
    """Put a script before one of Slurm's commands. Returns the variables that make it count."""
    folder = workspace.write(f"shims/{name}", f"#!/bin/bash\n{body}\n", mode=0o755).parent
    return {"PATH": f"{folder}:{workspace.variables['PATH']}"}


def state_without_slurm(workspace, run):
    """What `status` says where accounting is off and the queue has forgotten the job."""
    Path(run["folder"], "outcome.json").unlink()
    shim(workspace, "sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    return workspace.json("status", run["id"], env=shim(workspace, "squeue", ""))["state"]


def started(workspace, *words):
    run = workspace.json("run", *words)
    until(lambda: any("started" in log.read_text() for log in Path(run["folder"]).glob("*.log")))
    return run


def test_a_crash_ends_ranks_that_are_busy_and_ignore_sigterm(anywhere):
    anywhere.write(
        "crash.py",
        """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        open(f"ready{os.environ['RANK']}", "w").close()
        if os.environ["RANK"] == "1":
            while not os.path.exists("ready0"):
                time.sleep(0.05)
            raise ValueError("the real cause")
        time.sleep(3000)
        """,
    )
    ranks = "-N2" if anywhere.on_lab else "--ranks-per-node=2"
    run = anywhere.finish(ranks, "crash.py", state="failed")
    assert (run["failed_rank"], run["exit_code"]) == (1, 1)
    assert "1: ValueError: the real cause" in run["log"]
    if anywhere.on_lab:
        until(lambda: not lab.admin("squeue", "-h", "-j", run["job_id"]))
        assert state_without_slurm(anywhere, run) == "failed"


def test_the_culprit_is_named_although_its_peer_exits_first(local):
    local.write(
        "crash.py",
        """
        import atexit, time
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            atexit.register(time.sleep, 1.5)
            dist.destroy_process_group()
            raise SystemExit(7)
        dist.all_reduce(torch.ones(1))
        """,
    )
    run = local.finish("--ranks-per-node=2", f"--env={stack(*TORCH)}", "crash.py", state="failed")
    assert run["failed_rank"] == 1


@pytest.mark.waits
def test_a_crashed_rank_that_cannot_exit_is_ended(local):
    local.write(
        "stuck.py",
        """
        import threading
        threading.Thread(target=threading.Event().wait).start()
        raise ValueError
        """,
    )
    assert local.finish("stuck.py", state="failed")["exit_code"] == 1


def test_a_missing_program_is_a_failure(anywhere):
    anywhere.write("tool", "#!/bin/sh\n", mode=0o755)
    anywhere.write("job.sh", "./no-such-tool")
    assert anywhere.finish("bash", "job.sh", state="failed")["exit_code"] == 127


def test_out_of_memory(cluster):
    if Path("/var/lib/slurm-lab/no-cgroups").exists():
        pytest.xfail("the lab enforces memory only with cgroup v1")
    cluster.write("hog.py", "hoard = [b'x' * 2**20 + bytes([n % 256]) for n in range(1500)]")
    run = cluster.finish("--mem=200M", "hog.py", state="out-of-memory")
    assert state_without_slurm(cluster, run) == "out-of-memory"


@pytest.mark.waits
def test_a_time_out_is_no_success_even_if_the_command_exits_politely(anywhere):
    polite = "trap 'echo saving; exit 0' TERM; sleep 600 & wait"
    run = anywhere.finish(
        "-t", "1m" if anywhere.on_lab else "5s", "bash", "-c", polite, state="timeout"
    )
    assert "saving" in run["log"]
    if anywhere.on_lab:
        assert state_without_slurm(anywhere, run) == "timeout"


def test_cancel(anywhere):
    run = started(anywhere, *SLEEP)
    assert anywhere.json("cancel", run["job_id"])["state"] == "cancelled"
    assert anywhere.json("wait", status=1)["state"] == "cancelled"
    assert "already over" in anywhere.alight("cancel", run["id"]).stderr


def test_cancel_before_the_start(cluster):
    run = cluster.json("run", "--sbatch=--hold", *SLEEP)
    assert cluster.json("status", run["id"])["reason"] == "JobHeldUser"
    cluster.alight("cancel", run["id"])
    assert state_without_slurm(cluster, cluster.json("wait", status=1)) == "cancelled"


def test_scancel(cluster):
    run = started(cluster, *SLEEP)
    cluster.run("scancel", run["job_id"])
    assert cluster.json("wait", status=1)["state"] == "cancelled"
    assert state_without_slurm(cluster, run) == "cancelled"


def test_ctrl_c_stops_a_local_run(local):
    with local.start("alight", "run", *SLEEP) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert local.json("status")["runs"][0]["state"] == "cancelled"


@pytest.mark.alone
def test_node_failure(cluster):
    """One job loses its first node, which writes the records; the other loses its second."""
    alone = started(cluster, "--sbatch=--nodelist=node4", *SLEEP)
    pair = started(cluster, "-N2", "--launcher=ranks", "--sbatch=--nodelist=node[3-4]", *SLEEP)
    try:
        lab.slurm_lab("crash", "node4")
        ends = [cluster.json("wait", run["id"], status=1) for run in (pair, alone)]
    finally:
        lab.up()
    assert [(end["state"], end["attempts"]) for end in ends] == [("node-failure", 1)] * 2
    assert state_without_slurm(cluster, pair) == "node-failure"
    assert state_without_slurm(cluster, alone) == "unknown"


def test_preemption_with_a_grace_time(cluster):
    lines = """
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        NodeName=node1 CPUs=4 RealMemory=8000
        PartitionName=high Nodes=ALL PriorityTier=2 PreemptMode=OFF Default=YES
        PartitionName=low Nodes=ALL PriorityTier=1 GraceTime=60
    """
    with shape.reshaped(cluster, lines):
        run = started(cluster, "-plow", *SLEEP)
        cluster.run("srun", "--exclusive", "true")
        assert cluster.json("wait", status=1)["state"] == "preempted"
    assert state_without_slurm(cluster, run) == "preempted"


def test_a_lost_answer_from_sbatch_is_looked_up(cluster):
    error = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    env = shim(cluster, "sbatch", f"/usr/bin/sbatch \"$@\" >>sent; echo '{error}' >&2; exit 1")
    run = cluster.finish("true", env=env)
    assert (cluster.folder / "sent").read_text() == f"{run['job_id']}\n"


def test_ctrl_c_inside_sbatch_loses_no_job(cluster):
    env = shim(cluster, "sbatch", '/usr/bin/sbatch "$@" >>sent; kill -INT $PPID; exec sleep 60')
    done = cluster.alight("run", "true", env=env, status=130)
    job = (cluster.folder / "sent").read_text().strip()
    assert f"was submitted, as job {job}" in done.stderr
    assert cluster.json("wait", job)["state"] == "completed"


def test_a_job_is_found_after_alight_is_killed_inside_sbatch(cluster):
    env = shim(cluster, "sbatch", '/usr/bin/sbatch "$@" >>sent; kill -KILL $PPID')
    cluster.alight("run", "--sbatch=--hold", "true", env=env, status=-signal.SIGKILL)
    (run,) = cluster.json("status")["runs"]
    assert (run["state"], f"{run['job_id']}\n") == (
        "pending",
        (cluster.folder / "sent").read_text(),
    )


def test_a_repeated_submission_key_submits_once(cluster):
    env = {"ALIGHT_SUBMISSION_KEY": "one"}
    both = [cluster.start("alight", "run", "--sbatch=--hold", "true", env=env) for _ in range(2)]
    assert len({process.communicate()[0] for process in both}) == 1
    assert len(cluster.json("status")["runs"]) == 1


def test_silence_from_slurm_is_not_an_end(cluster):
    run = started(cluster, *SLEEP)
    env = shim(cluster, "squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    assert cluster.json("status", run["id"], env=env)["state"] == "unknown"
    assert "not over" in cluster.alight("retry", run["id"], env=env, status=1).stderr
    assert cluster.json("status", run["id"])["state"] == "running"


def test_status_asks_slurm_at_most_twice(cluster):
    jobs = [cluster.json("run", "--sbatch=--hold", "true")["job_id"] for _ in range(3)]
    for name in ("sacct", "scontrol", "sinfo"):
        shim(cluster, name, f'echo {name} >>calls; exec /usr/bin/{name} "$@"')
    env = shim(cluster, "squeue", f'echo squeue >>calls; /usr/bin/squeue "$@" | grep -v ^{jobs[0]}')
    assert len(cluster.json("status", env=env)["runs"]) == 3
    assert (cluster.folder / "calls").read_text().split() == ["squeue", "sacct"]


def test_one_damaged_record_hides_no_other(local):
    runs = [local.finish("true") for _ in range(2)]
    Path(runs[0]["folder"], "run.json").write_text("{")
    done = local.alight("status")
    assert re.findall(r"^\d\S+", done.stdout, re.M) == [runs[1]["id"]]
    assert "is damaged" in done.stderr
    assert "is damaged" in local.alight("logs", runs[0]["id"], status=1).stderr
