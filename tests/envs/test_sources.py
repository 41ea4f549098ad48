import os

import pytest

from alight.envs.builder import pip_config
from alight.envs.environment import EnvSpec
from alight.envs.sources import read_wanted
from alight.errors import UsageError


def wanted(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_wanted(EnvSpec(project=str(root), store="", source=str(root / next(iter(files)))))


@pytest.mark.parametrize(
    "text",
    [
        b"alpha==1.0\nbeta\n",
        b"\xef\xbb\xbfalpha==1.0\r\nbeta",
        b"alpha==1.0\rbeta\r",
        b"# caf\xe9\n\n  alpha==1.0\t# pinned\n\\\nbeta  \n",
        "alpha==1.0\xa0\nbeta\n".encode(),
    ],
)
def test_requirements_as_people_save_them(tmp_path, text):
    assert wanted(tmp_path, {"requirements.txt": text}).lines == ["alpha==1.0", "beta"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requirements.txt", "alpha".encode("utf-16"), "not UTF-8"),
        ("requirements.txt", "alpha=1.0", "'alpha=1.0' is not a requirement"),
        ("requirements.txt", "pip install alpha", "is not a requirement"),
        ("requirements.txt", "-r absent.txt", "absent.txt cannot be read"),
        ("requirements.txt", "six @ file:///croot/six_1644/work", "does not exist"),
        ("pyproject.toml", "[project]\ndependencies = 'alpha'", "must be a list"),
        ("pyproject.toml", "[project", "not valid TOML"),
        ("environment.yml", "dependencies:\n\t- python", "not valid YAML"),
        ("environment.yml", "name: x", "lists no dependencies"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, text, cause):
    with pytest.raises(UsageError, match=cause):
        wanted(tmp_path, {name: text})


def test_includes_and_local_paths_are_flattened(tmp_path):
    root = tmp_path / "a project"
    found = wanted(
        root,
        {
            "sub/requirements.txt": "-r ../more.txt\n-c pins.txt\n.[dev]\nvendor/lib\n"
            "x @ git+https://example.org/x.git@v1\ny ; python_version < '3.9'",
            "more.txt": "alpha\n--requirement=sub/requirements.txt",
            "sub/pins.txt": "beta<2",
            "setup.py": "",
            "vendor/lib/setup.py": "",
        },
    )
    assert found.lines == [
        "alpha",
        "-e .[dev]",
        f"{root.as_uri()}/vendor/lib",
        "x @ git+https://example.org/x.git@v1",
        "y ; python_version < '3.9'",
    ]
    assert (found.constraints, found.copied) == (["beta<2"], [f"{root}/vendor/lib"])


def test_conda_file_is_split_between_conda_and_uv(tmp_path):
    text = "name: x\nprefix: /y\ndependencies:\n- python-dateutil\n- pip:\n  - alpha==1.0\n"
    found = wanted(tmp_path, {"environment.yml": text})
    assert (found.lines, found.conda["dependencies"]) == (
        ["alpha==1.0"],
        ["python-dateutil", "python"],
    )


def test_pip_configuration_has_pips_precedence(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "site"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "99.5")
    texts = {
        "site": "[install]\nindex_url = https://site/\n[global]\ncert = /site.pem\ntimeout = 1",
        "user": "[global]\nindex-url = https://user/\ncert = /user.pem\n"
        f"find-links =\n  {tmp_path}\n  /absent\n  https://links/",
    }
    for owner, text in texts.items():
        (tmp_path / owner / "pip").mkdir(parents=True)
        (tmp_path / owner / "pip/pip.conf").write_text(text)
    variables = pip_config.uv_variables(pip_config.read_options())
    assert variables["UV_INDEX_URL"] == "https://site/"
    assert variables["SSL_CERT_FILE"] == "/user.pem"
    assert variables["UV_FIND_LINKS"] == f"{tmp_path.as_uri()},https://links/"
    assert variables["UV_HTTP_TIMEOUT"] == "99"
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert not pip_config.has_own_index(pip_config.read_options())
