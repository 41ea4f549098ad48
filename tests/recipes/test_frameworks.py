"""Each recipe as a user gets it: its own requirements, on two offline nodes, as one group."""

import re
import shlex

import pytest

from alight.recipes.catalog import recipes
from tests.support.stacks import ML, stack

heavy = pytest.mark.heavy


def assert_one_group_learned(log, size):
    assert re.findall(r"training with (\d+) x", log) == [str(size)], log
    losses = re.findall(r"step (\d+) loss (\S+)", log)
    assert len(losses) == len(dict(losses)) > 1, log
    assert float(losses[-1][1]) < float(losses[0][1]), log


@pytest.mark.parametrize(
    ("name", "command", "size", "result"),
    [
        ("mpi", "--ranks-per-node 2 fit.py", 4, None),
        pytest.param("finetune", "finetune.py", 2, "out/model.safetensors", marks=heavy),
        pytest.param("lightning", "--ranks-per-node 2 train.py", 4, "out/**/*.ckpt", marks=heavy),
        pytest.param("tensorflow", "train.py", 2, "out/model.keras", marks=heavy),
    ],
)
def test_trains_on_two_nodes(cluster, name, command, size, result):
    cluster.alight("new", name, ".")
    log = cluster.finish("-N2", *command.split(), timeout=850)["log"]
    assert_one_group_learned(log, size)
    assert result is None or len(list(cluster.folder.glob(result))) == 1


@heavy
@pytest.mark.parametrize("name", ["lightning", "mpi"])
def test_the_first_command_works_without_slurm(local, name):
    local.alight("new", name, ".")
    ready = ["--env", stack(*ML)] if name == "lightning" else []
    log = local.finish(*ready, *recipes()[name].first_command.split()[3:])["log"]
    assert_one_group_learned(log, 2)


@heavy
def test_mammoth_trains_on_a_cpu_and_accepts_each_nodes_command(cluster):
    cluster.alight("new", "mammoth", ".")
    commands = re.findall(r"(?m)^    alight run (.*)", (cluster.folder / "README.md").read_text())
    on_cpu, on_two_nodes = (shlex.split(line.removeprefix("--follow")) for line in commands)
    log = cluster.finish(*on_cpu, timeout=850)["log"]
    assert float(re.search(r"Step 200/.*ppl: +([\d.]+)", log)[1]) < 1.5

    # Several nodes need real GPUs. It checks its options against Slurm before it finds none.
    log = cluster.finish(*on_two_nodes, state="failed")["log"]
    assert len(re.findall(r"Training on .*MULTI_GPU.*n_nodes=2, gpus_per_node=1", log)) == 2, log
