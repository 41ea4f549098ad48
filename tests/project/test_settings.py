import os
import re
from pathlib import Path

import pytest

from alight.errors import UsageError
from alight.project.layers import Project, find_project, load_settings
from alight.project.settings import Settings


@pytest.fixture
def load(tmp_path):
    def load(text="", name="alight.toml", site="lumi", **flags):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(Project(tmp_path, tmp_path), site, flags)

    return load


def test_each_layer_beats_the_next(load, monkeypatch):
    user = Path(os.environ["XDG_CONFIG_HOME"], "alight/config.toml")
    user.parent.mkdir(parents=True)
    keys = ("account", "qos", "partition", "constraint", "job_name", "dependency")
    lines = lambda count, value: "".join(f'{key} = "{value}"\n' for key in keys[:count])  # noqa: E731
    user.write_text(lines(6, "user"))
    for name in ("ALIGHT_ACCOUNT", "ALIGHT_QOS"):
        monkeypatch.setenv(name, "alight")
    for name in ("SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_PARTITION"):
        monkeypatch.setenv(name, "sbatch")
    text = f"{lines(5, 'project')}[sites.lumi]\n{lines(4, 'site')}[sites.dawn]\n{lines(6, 'no')}"
    settings = load(text, account="flag")
    got = [getattr(settings, key) for key in keys]
    assert got == ["flag", "alight", "sbatch", "site", "project", "user"]


def test_files_as_people_save_them(load):
    text = '\ufeff[tool.alight]\r\nTime = " 2H "\r\nGPUs-per-node = "a100:2"\r\nmem = 64\r\n'
    expected = {"time": 7200, "gpus_per_node": 2, "gpu_type": "a100", "mem": 64 * 2**20}
    assert load(text, "pyproject.toml") == Settings(**expected)


def test_a_flag_replaces_the_other_way_of_asking_for_gpus(load):
    assert load("gpus_per_node = 4", gpus="1") == Settings(gpus=1)


def test_paths_count_from_the_file_that_names_them(load, tmp_path):
    assert load('env = "../venv"').env == str(tmp_path.parent / "venv")
    assert load('image = "docker://debian"').image == "docker://debian"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("partiton = 'x'", "partiton is not a setting.\nDid you mean 'partition'?"),
        ("[sites.other]\ngpu = 1", "sites.other.gpu is not a setting.\nDid you mean 'gpus'?"),
        ("time = 2h", "line 1"),
        ("nodes = 0", "1 or more"),
        ("nodes = true", "not a single value"),
        ("python = 3.10", "in quotes"),
        ("job-name = 'a'\njob_name = 'b'", "set twice"),
        ("[variables]\n'A B' = 1", "cannot be a variable's name"),
        ("time = '1h'".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(load, text, message):
    with pytest.raises(UsageError, match=r"alight\.toml") as raised:
        load(text)
    assert message in str(raised.value)


def test_a_home_folder_in_git_is_not_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in (".git", "loose/sub", "repo/.git", "repo/sub"):
        (tmp_path / folder).mkdir(parents=True)
    assert find_project(tmp_path / "loose/sub").root == tmp_path / "loose/sub"
    assert find_project(tmp_path / "repo/sub").root == tmp_path / "repo"


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert set(Settings.__struct_fields__) <= set(re.findall(r"`(\w+)`", page))
