"""Habits of well-known training programs, each cut down to a few lines."""

import pytest

from alight.errors import Refusal
from tests.launchers.test_choice import DDP, plan, variables  # noqa: F401

# ruff: noqa: F811

JOIN = "dist.init_process_group()"
HYDRA = """
    import hydra, lightning
    @hydra.main(config_path="conf", config_name="train.yaml")
    def main(cfg):
        trainer: lightning.Trainer = hydra.utils.instantiate(cfg.trainer)
"""
CONFIGS = {
    "conf/train.yaml": "defaults: [_self_, {trainer: default}, {experiment: null}]",
    "conf/trainer/default.yaml": "{_target_: lightning.pytorch.Trainer, devices: 1}",
    "conf/trainer/ddp.yaml": "{defaults: [default], devices: 4, num_nodes: 1}",
    "conf/trainer/listed.yaml": "{_target_: lightning.Trainer, devices: [0, 1, 2, 3]}",
    "conf/experiment/wide.yaml": "defaults: [{override /trainer: ddp}]",
    "conf/size/all.yaml": "# @package _global_\ntrainer: {devices: 4}",
}


@pytest.mark.parametrize(
    ("body", "is_rank"),
    [
        (f"together = int(os.environ.get('RANK', -1)) != -1\nif together: {JOIN}", False),
        (f"if 'RANK' in os.environ: {JOIN}", False),
        (f"if os.getenv('RANK'): {JOIN}\nelse: {JOIN}", True),
        (f"if os.getenv('RANK'): {JOIN}\ndist.init_device_mesh()", True),
        (f"rank = int(os.getenv('RANK', 0))\nif rank >= 0: {JOIN}", True),
        (f"if os.environ['RANK']: {JOIN}", True),
        (f"os.getenv('RANK')\nif asked: {JOIN}", True),
    ],
)
def test_a_lone_process_is_no_rank_if_the_script_can_do_without(plan, body, is_rank):
    script = f"import os, torch.distributed as dist\n{body}"
    assert (plan(script, gpus=0).ranks, plan(script, gpus=2).ranks) == (is_rank, True)


def test_a_script_that_may_spawn_is_watched_although_it_reads_rank(plan):
    script = f"{DDP}import os, torch.multiprocessing as mp\nif asked: mp.spawn(f)\nos.getenv('%s')"
    assert variables(plan(script % "RANK", nodes=2))["ALIGHT_GROUP"] == "optimizer"
    assert "ALIGHT_GROUP" not in variables(plan(script % "SLURM_PROCID", nodes=2))
    assert "ALIGHT_GROUP" not in variables(plan(script % "RANK", "torchrun train.py", nodes=2))


@pytest.mark.parametrize(
    ("overrides", "shape", "fix"),
    [
        ("", {}, "with trainer.devices=4. "),
        ("trainer=ddp trainer.devices=2", {}, "with trainer.devices=4. "),
        ("trainer=ddp", {"nodes": 2, "gpus": 1}, "with trainer.devices=1 trainer.num_nodes=2. "),
    ],
)
def test_lightnings_counts_are_read_from_hydra(plan, overrides, shape, fix):
    with pytest.raises(Refusal) as refusal:
        plan(HYDRA, f"train.py {overrides}", CONFIGS, **shape)
    assert fix in refusal.value.findings[0].fix


@pytest.mark.parametrize(
    "overrides",
    [
        *("trainer=ddp", "trainer=listed", "experiment=wide", "+size=all"),
        *("trainer.devices=4", "++trainer.devices=auto", "trainer.devices=-1"),
    ],
)
def test_hydra_configs_that_may_fit_are_let_through(plan, overrides):
    assert plan(HYDRA, f"train.py {overrides}", CONFIGS).findings == ()


def test_code_may_overrule_its_hydra_config(plan):
    assert plan(f"{HYDRA}        cfg.trainer.devices = n", files=CONFIGS).findings == ()


@pytest.mark.parametrize(("call", "expected"), [("setup(model)", "1"), ("launch()", None)])
def test_a_script_written_for_fabric_run_needs_no_launch(plan, call, expected):
    script = f"from lightning import Fabric\nfabric = Fabric()\nfabric.{call}"
    assert variables(plan(script)).get("LT_CLI_USED") == expected
    subclass = "from lightning import Fabric\nclass Mine(Fabric): pass\nMine().run()"
    assert "LT_CLI_USED" not in variables(plan(subclass))
