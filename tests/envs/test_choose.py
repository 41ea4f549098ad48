import os
from pathlib import Path

import pytest

from alight.envs.choose import choose
from alight.envs.gpus import check_torch, torch_backends, torch_platform
from alight.errors import UsageError
from alight.project.layers import Project
from alight.project.settings import Settings
from alight.sites.schema import Hardware, Site
from tests.envs.support import CUDA, ROCM
from tests.support.stacks import stack

HERE = os.uname().machine
FILES = {
    "uv.lock": "",
    "pyproject.toml": '[project]\nname = "p"\ndependencies = ["alpha"]\n',
    "experiments/requirements.txt": "",
    "requirements.txt": "",
    "environment.yml": "",
}


def chosen(root, site=None, hardware=None, **settings):
    site, hardware = site or Site(name="somewhere"), hardware or Hardware(None, HERE)
    script = root / "experiments/train.py"
    return choose(Project(root, root), Settings(**settings), site, hardware, script)


def test_sources_in_order_of_precedence(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(stack()))
    (tmp_path / "experiments").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    assert chosen(tmp_path, env=str(stack())).existing == str(stack())
    for name in FILES:
        assert chosen(tmp_path).source == str(tmp_path / name)
        (tmp_path / name).unlink()
    assert chosen(tmp_path).existing == str(stack())


def test_a_pyproject_that_only_configures_tools_is_passed_over(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.poetry.dependencies]\n[tool.ruff]\n")
    (tmp_path / "requirements.txt").touch()
    assert chosen(tmp_path).source == str(tmp_path / "requirements.txt")


@pytest.mark.parametrize(
    ("name", "table", "advice"),
    [("pyproject.toml", "tool.poetry.dependencies", "poetry"), ("Pipfile", "packages", "pipenv")],
)
def test_a_list_that_cannot_be_read_is_not_ignored(tmp_path, monkeypatch, name, table, advice):
    (tmp_path / name).write_text(f'[{table}]\nsix = "*"\n')
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(UsageError, match=f"{advice} run alight"):
        chosen(tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", str(stack()))
    assert chosen(tmp_path).existing == str(stack())


@pytest.mark.parametrize("tail", ["", "/bin/python", "/bin/activate"])
def test_env_may_name_the_folder_or_a_file_in_it(tmp_path, tail):
    assert chosen(tmp_path, env=f"{stack()}{tail}").existing == str(stack())


def test_conda_environments_go_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("envs/thesis/conda-meta", "envs/thesis/bin/python", ".conda"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".conda/environments.txt").write_text(f"{tmp_path}/envs/thesis\n")
    assert chosen(tmp_path, env="thesis").existing == f"{tmp_path}/envs/thesis"
    with pytest.raises(UsageError, match="Did you mean 'thesis'"):
        chosen(tmp_path, env="theses")
    with pytest.raises(UsageError, match="no venv or conda environment"):
        chosen(tmp_path, env=str(tmp_path))


def test_the_sites_image_modules_and_gpu_flag(tmp_path):
    (tmp_path / "requirements.txt").touch()
    site = Site(
        name="s", image="/a.sif", image_verb="run", modules=("m",), container_modules=("c",)
    )
    spec = chosen(tmp_path, site, Hardware("nvidia", HERE), modules=("mine",))
    assert (spec.image, spec.container) == ("/a.sif", ("run", "--nv"))
    assert spec.modules == ("m", "c", "mine")
    assert chosen(tmp_path, site, image="none").image is None
    assert chosen(tmp_path, site, env=str(stack())).image is None
    assert chosen(tmp_path, None, Hardware("amd", HERE), image="/b").container == ("exec", "--rocm")


def test_other_architectures_build_in_a_job(tmp_path):
    (tmp_path / "requirements.txt").touch()
    assert not chosen(tmp_path).build_in_job
    spec = chosen(tmp_path, hardware=Hardware("nvidia", "ppc64le"))
    assert (spec.build_in_job, spec.arch) == (True, "ppc64le")


@pytest.mark.parametrize(
    ("vendor", "gpu", "first", "may_use_pypi"),
    [
        ("nvidia", "v100", "cu126", True),
        ("nvidia", "B200", "cu130", True),
        ("amd", "mi250x", "rocm7.2", False),
        ("intel", "pvc", "xpu", False),
        (None, "", "cpu", True),
    ],
)
def test_torch_comes_from_the_vendors_index(vendor, gpu, first, may_use_pypi):
    backends = torch_backends(chosen(Path("/nowhere"), hardware=Hardware(vendor, HERE, gpu=gpu)))
    assert (backends[0], "" in backends) == (first, may_use_pypi)


def test_another_vendors_torch_is_an_error(tmp_path):
    rocm, cuda, cpu = ROCM["torch/version.py"], CUDA["torch/version.py"], "cuda = None\nxpu = None"
    assert list(map(torch_platform, (rocm, cuda, cpu, "xpu = '2025'"))) == [
        "ROCm",
        "CUDA",
        "CPU",
        "XPU",
    ]
    amd = chosen(tmp_path, hardware=Hardware("amd", HERE))
    severities = [[x.severity for x in check_torch(amd, y, used=True)] for y in (rocm, cuda, cpu)]
    assert severities == [[], ["error"], ["warning"]]
