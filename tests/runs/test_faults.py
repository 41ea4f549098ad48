"""Damaged files, full disks and a controller that is away."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import alight
from alight.runs.bundle import node_archive
from alight.store import home
from tests.runs.test_endings import SLEEP, shim, started
from tests.support import lab
from tests.support.workspace import until

NO_CONTROLLER = "error: Unable to contact slurm controller (connect failure)"


@pytest.fixture
def failed(tmp_path, monkeypatch):
    """A local run that exited with 3, and whose state has not been noted yet."""
    monkeypatch.chdir(tmp_path)
    Path("three.py").write_text("raise SystemExit(3)")
    run = alight.submit("three.py", site="local", env=sys.prefix)
    run.wait()
    until(lambda: (run.folder / "alive").stat().st_mtime == 0)
    (run.folder / "outcome.json").unlink()
    return run


def test_damaged_files_give_the_state_that_the_others_support(failed):
    expected = {"queued": "failed", "rank0": "failed", "exit": "unknown"}
    files = {failed.folder / f"job-{failed.job_id}.{kind}": s for kind, s in expected.items()}
    outcome = failed.folder / "outcome.json"
    (failed.folder / "build.log").touch()
    for path, state in (files | {outcome: "failed"}).items():
        whole = path.read_bytes() if path.exists() else b""
        for damage in (b"", b"\xff\0", b'{"points": []}', b'["a", 2, 3, 4]'):
            outcome.unlink(missing_ok=True)
            path.write_bytes(damage)
            assert failed.state == state, (path.name, damage)
        path.write_bytes(whole)

    (failed.folder / "code.zip").write_bytes(b"")
    with pytest.raises(alight.AlightError, match="retry --fresh"):
        alight.retry(int(failed.job_id))
    (failed.folder / "code.zip").unlink()
    with pytest.raises(alight.AlightError, match="retry --fresh"):
        alight.retry(failed)


def test_strays_among_the_runs_hide_none(failed, capsys):
    shutil.copytree(failed.folder, f"{failed.folder}.bak")
    Path(f"{failed.folder}.tar").touch()
    assert [run.id for run in alight.list_runs()] == [failed.id]
    assert "under another name" in capsys.readouterr().err


def test_node_code_that_a_crash_cut_short_is_packed_again():
    whole = node_archive()
    (kept,) = home().glob("cache/node-*.zip")
    kept.write_bytes(whole[:1000])
    assert len(node_archive()) == len(whole)


def test_a_plan_is_submitted_once(tmp_path):
    plan = alight.plan("true", cwd=tmp_path, site="local", env=sys.prefix)
    run = alight.submit(plan)
    with pytest.raises(alight.UsageError, match=f"already, as run {run.id}"):
        alight.submit(plan)
    assert run.wait() == "completed"


def test_a_local_run_is_still_running_after_the_machine_slept(local, monkeypatch):
    run = started(local, *SLEEP)
    monkeypatch.setenv("ALIGHT_HOME", str(local.home))
    os.utime(Path(run["folder"], "alive"), (1, 1))
    assert alight.find(run["id"]).state == "running"


def test_a_local_run_can_be_cancelled_on_a_full_disk(local):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    script = """
        mkdir "$ALIGHT_HOME" && mount -t tmpfs -o size=2m tmpfs "$ALIGHT_HOME"
        run=$(alight run --no-follow bash -c 'touch on; sleep 100')
        until [[ -e on ]]; do sleep 0.1; done
        cat /dev/zero >"$ALIGHT_HOME/filling"
        alight cancel --json "$run"
    """
    done = local.run("unshare", "-m", "bash", "-c", script, timeout=90)
    assert json.loads(done.stdout)["state"] == "cancelled"


def test_a_job_that_cannot_be_recorded_is_withdrawn(cluster):
    body = '/usr/bin/sbatch "$@" | tee sent; chmod a-w "$(dirname "${@: -1}")"'
    cluster.alight("run", "--sbatch=--hold", "true", env=shim(cluster, "sbatch", body), status=1)
    job = (cluster.folder / "sent").read_text().strip()
    assert lab.admin("squeue", "-h", "-tall", "-j", job, "-o%T").strip() == "CANCELLED"


def test_without_a_controller_nothing_is_submitted_or_left(cluster):
    env = shim(cluster, "sbatch", f"echo '{NO_CONTROLLER}' >&2; exit 1")
    assert "Nothing was submitted" in cluster.alight("run", "true", env=env, status=1).stderr
    assert cluster.json("status")["runs"] == []


def test_a_job_that_arrives_after_cancel_runs_nothing(cluster):
    env = shim(cluster, "sbatch", "kill -KILL $PPID")
    cluster.alight("run", "-c1", "touch", "ran", env=env, status=-9)
    run = cluster.json("cancel", "touch")
    assert run["state"] == "cancelled"
    cluster.run("sbatch", "--wait", f"{run['folder']}/job.sbatch", status=None)
    assert len(list(Path(run["folder"]).glob("*.exit"))) == 1
    assert not (cluster.folder / "ran").exists()


def test_a_finished_chain_does_not_run_again_when_scancel_fails(cluster):
    env = shim(cluster, "scancel", f"echo '{NO_CONTROLLER}' >&2; exit 1")
    chain = ("-c1", "--time=9m", "--total-time=1h")
    run = cluster.finish(*chain, "bash", "-c", "echo once >>ran", env=env)
    until(lambda: run["id"] not in lab.admin("squeue", "-h", "-o", "%o"))
    assert (cluster.folder / "ran").read_text() == "once\n"


def test_a_chain_says_that_the_node_could_not_queue_its_next_attempt(cluster):
    env = shim(cluster, "sbatch", '[[ $ALIGHT_JOB ]] && exit 1; exec /usr/bin/sbatch "$@"')
    pause = ("bash", "-c", 'touch "$ALIGHT_CHECKPOINT_NOTICE"')
    run = cluster.finish("-c1", "-t9m", "--total-time=1h", *pause, env=env, state="timeout")
    assert run["reason"].startswith("sbatch could not queue the next attempt")


def test_a_failed_dependency_is_named(cluster):
    first = cluster.json("run", "--sbatch=--hold", "true")
    second = cluster.json("run", "-d", first["id"], "true")
    cluster.alight("cancel", first["id"])
    assert "What it waited for did not" in cluster.alight("wait", second["id"], status=1).stderr
