"""`run` applies the rules to what the user gave it, and its own scripts are clean."""

import sys
from pathlib import Path

import pytest

from alight import api
from alight.checks.lint import check_script, read_script
from alight.errors import Refusal
from alight.sites.profiles import profile_names, read_profile

GOLDEN = Path(__file__).parents[1] / "golden"
DISTRIBUTED = "import torch.distributed\ntorch.distributed.init_process_group()\n"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.py").write_text("print(1)\n")
    Path("ddp.py").write_text(DISTRIBUTED)
    Path("requirements.txt").write_text("torch\n")

    def make(*command, site="lumi", **settings):
        return api.plan(command or ("a.py",), site=site, account="project_1", **settings)

    return make


def findings(plan, *command, **settings):
    try:
        found = plan(*command, **settings).findings
    except Refusal as refusal:
        found = refusal.findings
    return [(each.rule, each.severity, each.file, each.line) for each in found]


def test_passed_options_are_checked(plan):
    assert findings(plan, sbatch=["--mail-type=END"]) == []
    assert findings(plan, sbatch=["--mail-type=ENDED"]) == [("invalid-value", "error", None, None)]
    assert findings(plan, sbatch=["--mem-per-cpu=1G"], mem="4G")[0][0] == "conflicting-memory"


def test_a_misspelt_variable_is_noticed_unless_the_code_reads_it(plan, monkeypatch):
    monkeypatch.setenv("NCCL_DEGUB", "two slips")
    monkeypatch.setenv("HF_HUB_OFLINE", "1")
    assert findings(plan) == [("misspelt-variable", "warning", None, None)]
    Path("a.py").write_text("import os\nprint(os.environ['HF_HUB_OFLINE'])\n")
    assert findings(plan) == []


def test_a_shell_command_is_checked_as_a_task(plan):
    Path("go.sh").write_text(
        "#SBATCH --mem=1G\nconda activate a\n"
        "torchrun --nnodes 4 --node-rank $SLURM_NODEID --master-addr $MASTER_ADDR ddp.py\n"
    )
    assert sorted(findings(plan, "go.sh", gpus=16)) == [
        ("conda-without-hook", "warning", "go.sh", 2),
        ("late-directive", "warning", "go.sh", 1),
        ("nnodes-mismatch", "error", "go.sh", 3),
    ]
    assert findings(plan, "bash", "-c", "torchrun ddp.py", gpus=16) == []
    assert findings(plan, "bash", "-c", "python a.py &") == [
        ("background-without-wait", "error", None, None)
    ]


def test_odd_arguments_only_warn(plan):
    assert findings(plan, "a.py", "--rank", "$RANK")[0][:2] == (
        "variable-never-expanded",
        "warning",
    )
    assert findings(plan, "a.py", "–epochs", "3")[0][:2] == ("typographic-dash", "warning")
    assert findings(plan, "a.py", "--title", "café – $5") == []


def test_a_plain_command_loads_no_rules(local):
    local.write("a.py", "")
    code = "import sys; from alight import api; api.plan(['a.py']); print(*sys.modules)"
    loaded = local.run(sys.executable, "-c", code).stdout
    assert "alight.checks.plan" in loaded
    assert "tree_sitter" not in loaded and "checks.rules" not in loaded


def complaints(source, site):
    return [each for each in check_script(source, None, site) if each.severity != "note"]


@pytest.mark.parametrize("site", [n for n in profile_names() if not read_profile(n).retired])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gpus": 1, "total_time": "10h", "time": "1h", "resume_args": ["--resume"]},
        {"gpus": 1, "sweep": ["x=1,2,3"]},
        *({"gpus": 4, "launcher": name} for name in ("ranks", "torchrun", "accelerate", "mpi")),
        *({"gpus_per_node": 4, "nodes": 2, "launcher": name} for name in ("ranks", "torchrun")),
    ],
    ids=str,
)
def test_generated_scripts_are_clean(plan, site, settings):
    command = (
        ("a.py", "{x}")
        if "sweep" in settings
        else ("ddp.py" if "launcher" in settings else "a.py",)
    )
    try:
        made = plan(*command, site=site, **settings)
    except Refusal as refusal:
        assert all(
            each.rule.endswith("-limit") for each in refusal.findings if each.severity == "error"
        )
        return
    assert complaints(made.script, None) == []
    told = {each.rule for each in made.findings}
    assert [each for each in complaints(made.script, made.site) if each.rule not in told] == []


def test_golden_scripts_are_clean():
    scripts = sorted(GOLDEN.rglob("*.sbatch"))
    assert scripts
    assert [found for path in scripts for found in complaints(read_script(path), None)] == []
