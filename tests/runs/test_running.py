"""Whole runs that end well, on this machine and on the lab."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from tests.support import lab
from tests.support.stacks import TORCH, stack
from tests.support.workspace import until

AWKWARD = 'it\'s "v2" $HOME `x` %j 5% #a;\\ é日本\r\nnext'
DUMP = """
    import json, os, sys
    seen = {"argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ)}
    json.dump(seen, open(f"seen{os.environ['ALIGHT_TASK']}.json", "w"))
"""


def seen(folder, task=0):
    return json.loads((folder / f"seen{task}.json").read_text())


def test_ddp_recipe_trains_on_two_nodes_of_two_ranks(cluster):
    cluster.alight("new", "ddp", "ddp")
    options = ("-N2", "--ranks-per-node=2", "-c1", f"--env={stack(*TORCH)}")
    run = cluster.finish(*options, "train.py", "--steps=30", cwd=cluster.folder / "ddp")
    losses = [float(loss) for loss in re.findall(r"^0: step \d+ loss (\S+)", run["log"], re.M)]
    assert losses[-1] < 0.85 * losses[0]


def test_ranks_get_torchruns_variables(cluster):
    cluster.write("dump.py", DUMP)
    cluster.finish("--gpus=4", "-N2", "-c1", "--launcher=ranks", "dump.py")
    ranks = [seen(cluster.folder, task)["env"] for task in range(4)]
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    assert [" ".join(map(env.get, names)) for env in ranks] == [
        "0 0 0 4 2",
        "1 1 0 4 2",
        "2 0 1 4 2",
        "3 1 1 4 2",
    ]
    assert {env["MASTER_ADDR"] for env in ranks} == {ranks[0]["SLURMD_NODENAME"]}
    assert all(env["CUDA_VISIBLE_DEVICES"].count(",") == 1 for env in ranks)


def test_a_lone_process_has_no_rank_and_no_label(anywhere):
    anywhere.write(
        "plain.py", "import os; print(sorted({'RANK', 'MASTER_ADDR'} & set(os.environ)))"
    )
    assert anywhere.finish("--launcher=single", "plain.py")["log"] == "[]\n"


@settings(max_examples=4, suppress_health_check=list(HealthCheck), phases=list(Phase)[:3])
@given(
    words=st.lists(st.binary(max_size=30).map(lambda b: b.replace(b"\0", b"")), min_size=20),
    text=st.text(st.characters(exclude_characters="\0/", codec="utf-8"), min_size=8, max_size=30),
)
@example(words=[b"", b"-", b"--wait", b"*", b"~", b"{a,b}", b"${run}", b"\xff"], text=AWKWARD)
def test_folders_names_and_arguments_arrive_byte_for_byte(anywhere, words, text):
    args = [text, *map(os.fsdecode, words)]
    folder = anywhere.write(f"in {text}/dump.py", DUMP).parent
    home = anywhere.top / 'it\'s "100%j" $HOME #1 é'
    options = {"cwd": folder, "env": {"ALIGHT_HOME": home, "MINE": text}}
    run = anywhere.json("run", "--wait", f"--job-name={text}", "dump.py", *args, **options)
    assert (run["state"], run["name"]) == ("completed", text)
    got = seen(folder)
    assert (got["argv"], got["cwd"], got["env"]["MINE"]) == (args, str(folder), text)
    assert anywhere.json("status", "--", text, **options)["id"] == run["id"]


def test_two_jobs_on_the_same_nodes_meet_at_different_ports(cluster):
    cluster.write(
        "meet.py",
        """
        import os, socket, sys, time
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if os.environ["RANK"] == "0":
            server = socket.create_server(("", address[1]))
            open(sys.argv[1], "w").close()
        while not (os.path.exists("a") and os.path.exists("b")):
            time.sleep(0.1)
        if os.environ["RANK"] == "0":
            assert server.accept()[0].recv(1).decode() == sys.argv[1]
        else:
            socket.create_connection(address).send(sys.argv[1].encode())
        """,
    )
    options = ("-N2", "-c1", "--sbatch=--nodelist=node[1-2]", "meet.py")
    runs = [cluster.json("run", *options, name) for name in "ab"]
    assert [cluster.json("wait", run["id"])["state"] for run in runs] == ["completed"] * 2


def test_twenty_submissions_at_once_are_twenty_runs(cluster):
    def submit(number):
        return cluster.json("run", "-c1", "--mem=200M", "bash", "-c", f"echo {number} >>ran")

    with ThreadPoolExecutor(20) as pool:
        runs = list(pool.map(submit, range(20)))
    assert len({run["id"] for run in runs}) == len({run["job_id"] for run in runs}) == 20
    until(lambda: not {"pending", "running"} & {r["state"] for r in cluster.json("status")["runs"]})
    assert sorted(map(int, (cluster.folder / "ran").read_text().split())) == list(range(20))


def test_a_job_can_submit_another(cluster):
    cluster.write("dump.py", DUMP)
    inner = "alight run --wait --launcher=single -c3 dump.py"
    cluster.write("outer.sh", f'[ "$RANK" = 0 ] || exit 0\n{inner}\n')
    cluster.finish("-N2", "--gpus-per-node=1", "-c1", "--launcher=ranks", "bash", "outer.sh")
    env = seen(cluster.folder)["env"]
    assert (env["SLURM_JOB_NUM_NODES"], env["OMP_NUM_THREADS"]) == ("1", "3")
    assert not {"RANK", "MASTER_PORT", "CUDA_VISIBLE_DEVICES"} & env.keys()
    assert env["PYTHONPATH"].count("node.zip") == 1


def test_sbatch_variables_are_read_as_settings_and_removed(cluster):
    cluster.write("dump.py", DUMP)
    env = {"SBATCH_PARTITION": "short", "SBATCH_OUTPUT": "elsewhere", "SBATCH_EXPORT": "NONE"}
    done = cluster.alight("run", "--wait", "dump.py", env=env)
    assert "SBATCH_PARTITION=short is read" in done.stderr
    assert "SBATCH_OUTPUT=elsewhere is ignored" in done.stderr
    assert seen(cluster.folder)["env"]["SLURM_JOB_PARTITION"] == "short"
    assert not (cluster.folder / "elsewhere").exists()


def test_the_script_can_be_submitted_by_hand(cluster):
    run = cluster.finish("bash", "-c", "echo once >>ran")
    cluster.run("sbatch", f"{run['folder']}/job.sbatch", cwd=cluster.top)
    until(lambda: (cluster.folder / "ran").read_text() == "once\nonce\n")


def test_secrets_reach_the_job_and_nothing_else(anywhere):
    token, typed = "hf_" + "Ab1" * 12, "S3cr3t-typed-here"
    anywhere.write("dump.py", DUMP + "    print(sys.argv[2], os.environ['HF_TOKEN'])\n")
    env = {"HF_TOKEN": token, "PIP_INDEX_URL": f"https://me:{typed}@index.invalid/simple"}
    words = ("dump.py", "--token", token, f"--password={typed}", "--pad-token", "<pad>")
    dry = anywhere.alight("run", "--dry-run", *words, env=env)
    run = anywhere.finish(*words, env=env)
    assert seen(anywhere.folder)["argv"] == list(words[1:])
    assert run["log"] == "*** ***\n"
    written = b"".join(path.read_bytes() for path in anywhere.home.rglob("*") if path.is_file())
    everything = written + (dry.stdout + dry.stderr).encode()
    assert token.encode() not in everything
    assert typed.encode() not in everything
    assert Path(run["folder"]).stat().st_mode & 0o077 == 0
    refused = anywhere.alight("retry", run["id"], env={"HF_TOKEN": token}, status=1)
    assert "export ALIGHT_SECRET_2" in refused.stderr


def test_long_lines_of_many_ranks_stay_whole(cluster):
    cluster.write("loud.py", "import os\nfor _ in range(200): print(os.environ['RANK'] * 5000)")
    run = cluster.finish("-N2", "--ranks-per-node=2", "-c1", "loud.py")
    assert sorted(run["log"].splitlines()) == sorted(
        [f"{r}: {str(r) * 5000}" for r in range(4)] * 200
    )
    assert cluster.alight("logs", "--rank=2").stdout == f"{'2' * 5000}\n" * 200


def test_follow_shows_output_while_the_job_runs(anywhere):
    anywhere.write(
        "slow.py",
        """
        import os, time
        print("first", end="")
        while not os.path.exists("go"):
            time.sleep(0.1)
        print("\\nsecond")
        """,
    )
    anywhere.json("run", "slow.py")
    with anywhere.start("alight", "logs", "-f") as follower:
        assert follower.stdout.readline() == "first\n"
        anywhere.write("go", "")
        assert follower.stdout.read() == "second\n"
    assert follower.returncode == 0


def test_retry_keeps_code_and_variables_and_takes_changes(anywhere):
    anywhere.write("job.py", "import os; print('old', os.environ['MINE']); exit(3)")
    first = anywhere.finish("job.py", env={"MINE": "kept"}, state="failed")
    anywhere.write("job.py", "import os; print('new', os.environ['MINE'])")
    again = anywhere.alight("retry", first["id"], "--follow", "-J", "second", status=1)
    assert "old kept" in again.stdout
    assert "without your edits to job.py" in again.stderr
    assert "new kept" in anywhere.alight("retry", "second", "--fresh", "--follow").stdout


def test_dependencies_by_name(cluster):
    first = cluster.json("run", "-J", "prep", "--sbatch=--hold", "bash", "-c", "exit 1")
    on_success = cluster.json("run", "-d", "prep", "true")
    on_failure = cluster.json("run", "-d", "afternotok:prep", "true")
    lab.admin("scontrol", "release", first["job_id"])
    assert cluster.json("wait", on_failure["id"])["state"] == "completed"
    assert cluster.json("wait", on_success["id"], status=1)["state"] == "cancelled"
    assert "could never start" in cluster.alight("run", "-d", "prep", "true", status=1).stderr


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        (["-t", "9d"], 1, "2d"),
        (["--gpus=5", "-N2"], 1, "--gpus"),
        (["-p", "gpuu"], 1, "gpu"),
        (["-t", "soon"], 2, "90m"),
        (["--sbatch=--nodes=2"], 2, "Use --nodes"),
        (["--sbatch=--exclusiv3"], 2, "--exclusive"),
        (["--sbatch=--nodelist=nowhere"], 1, "Nothing was submitted"),
        (["--max-cost=1", "--gpus=1", "-t1h"], 1, "--yes"),
    ],
)
def test_a_refusal_names_the_fix_and_leaves_nothing(cluster, words, status, advice):
    done = cluster.alight("run", *words, "true", status=status)
    assert advice in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(cluster.home.glob("runs/*"))
