import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alight.project.files import looks_secret, project_files
from tests.project.frozen import write_files

TREE = "a.py b.log a/a.py a/b.log a/b/a.py a/b/c.txt b/a/b.log b/c.txt c/b/b/a.py".split()  # noqa: SIM905
PATTERNS = (
    "a b a/ b/ /a /b/ *.log a.py /a.py a/b a/* **/b a/** b/**/*.log * */ [ab].py ?.txt #a \\a a/**/"
)
rules = st.lists(st.tuples(st.sampled_from(["", "", "!"]), st.sampled_from(PATTERNS.split())))


@settings(max_examples=150)
@given(rules, rules)
def test_gitignore_means_what_it_means_to_git(top, nested):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_files(root, dict.fromkeys(TREE, ""))
        for name, lines in ((".gitignore", top), ("a/.gitignore", nested)):
            (root / name).write_text("\n".join(map("".join, lines)))
        git = "git init -q --template= && git -c core.excludesFile= ls-files -o --exclude-standard"
        expected = subprocess.check_output(git, shell=True, cwd=root, text=True).split()
        assert sorted(project_files(root)) == sorted(expected)


def test_environments_and_secrets_are_left_out(tmp_path):
    names = ["a.py", "e/pyvenv.cfg", "e/x.py", "c/conda-meta/h", "p/__pycache__/a.pyc", ".env", "x"]
    write_files(tmp_path, dict.fromkeys(names, ""))
    (tmp_path / ".gitignore").write_bytes(b"\xef\xbb\xbfx\r\n\\\r\n[z-a]\r\n")
    secrets = []
    assert sorted(project_files(tmp_path, secrets)) == [".gitignore", "a.py"]
    assert secrets == [".env"]


@pytest.mark.parametrize(
    "name",
    ".env .env.local prod.env id_ed25519 tls.PEM HF_TOKEN.txt token .ssh/config secrets.yaml "  # noqa: SIM905
    "client_secret_12.json my-service-account.json wandb_key kaggle.json".split(),
)
def test_secret_names(name):
    assert looks_secret(name)


@pytest.mark.parametrize(
    "name",
    "tokenizer.json tokens.txt token.py special_tokens_map.json .env.example keys.py env.yaml "  # noqa: SIM905
    "keypoints.json secretary.txt password_model.py".split(),
)
def test_ordinary_names(name):
    assert not looks_secret(name)
