"""Which files belong to a project: not those that git ignores, environments, or secrets."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Tools' own folders. Environments under other names are known by what they hold.
NEVER_ENTERED = frozenset(
    ".git .hg .svn __pycache__ .ipynb_checkpoints .mypy_cache .pytest_cache .ruff_cache .tox "  # noqa: SIM905
    ".nox .venv .pixi .cache node_modules site-packages".split()
)
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

_SECRET_NAMES = frozenset(
    ".env .envrc .netrc _netrc .pgpass .pypirc .npmrc .git-credentials .s3cfg .boto .ssh .aws "  # noqa: SIM905
    ".azure .gnupg .kaggle .kube .comet.config kaggle.json rclone.conf stored_tokens".split()
)
_SECRET_STARTS = (".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_SECRET_SUFFIXES = (".env", ".pem", ".key", ".p12", ".pfx", ".ppk", ".jks", ".keytab", ".kdbx")
_SECRET_HINTS = ("secret", "credential", "passw", "token", "key", "account")
_SECRET_STEM = (
    r"(^|[-_.])(secrets?|credentials?|passwords?|passwd|api[-_]?keys?|private[-_]?key"
    r"|service[-_]?account|(hf|hub|huggingface|wandb|api|access|auth|github)[-_]?(token|key))"
    r"($|[-_.])|^\.?token$"
)
_SECRET_HOLDERS = ("", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".sh")


def looks_secret(name: str) -> bool:
    """By a file's or folder's name: true of `.env` and `hf_token.txt`, not of `tokenizer.json`."""
    name = name.lower()
    if name.endswith((".example", ".sample", ".template", ".pub")):
        return False
    if name in _SECRET_NAMES or name.startswith(_SECRET_STARTS) or name.endswith(_SECRET_SUFFIXES):
        return True
    if not any(hint in name for hint in _SECRET_HINTS):
        return False
    stem, suffix = os.path.splitext(name)
    if suffix == ".py":
        return stem in ("secret", "secrets", "credentials", "api_keys")
    return suffix in _SECRET_HOLDERS and re.search(_SECRET_STEM, stem) is not None


def is_environment(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in ENVIRONMENT_MARKS)


class Ignores:
    """A project's .gitignore files, nested ones included. It need not be a git repository."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._rules: dict[str, list[tuple[list[str], str]]] = {}
        self._patterns: dict[str, Any] = {}
        self._folders: dict[str, bool] = {"": False}

    def covers(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether git would ignore this path, given relative to the root."""
        parent = os.path.dirname(path)
        if parent not in self._folders:
            self._folders[parent] = self.covers(parent, is_folder=True)
        if self._folders[parent]:
            return True
        while True:
            below = path[len(parent) :].lstrip("/") + "/" * is_folder
            for pieces, line in self._read(parent):
                if all(piece in below for piece in pieces) and self._matches(line, below):
                    return not line.startswith("!")
            if not parent:
                return False
            parent = os.path.dirname(parent)

    def _read(self, folder: str) -> list[tuple[list[str], str]]:
        """The last rule first, each with the plain text in it: few then need compiling."""
        if folder not in self._rules:
            lines = []
            for name in (".gitignore",) if folder else (".git/info/exclude", ".gitignore"):
                file = os.path.join(self.root, folder, name)
                if os.path.isfile(file):
                    lines += Path(file).read_text("utf-8-sig", "surrogateescape").splitlines()
            self._rules[folder] = [
                (re.split(r"\[.*\]|[*?/\\]", line.lstrip("!").rstrip()), line)
                for line in reversed(lines)
                if line.strip() and not line.startswith("#")
            ]
        return self._rules[folder]

    def _matches(self, line: str, path: str) -> bool:
        if line not in self._patterns:
            from pathspec import GitIgnoreSpec

            try:
                self._patterns[line] = GitIgnoreSpec.from_lines([line]).patterns[0].regex
            except (ValueError, re.error):  # git skips a line that makes no sense
                self._patterns[line] = None
        regex, name = self._patterns[line], path.rstrip("/")
        if regex is None or not (regex.search(name) or (line.rstrip()[-1] == "/" and name != path)):
            return False
        # The expression also matches what lies in a matching folder, which `covers` has settled.
        parent = os.path.dirname(name)
        if "*" not in line and parent and regex.search(f"{parent}/"):
            return line.strip("!/ ").rpartition("/")[2] == os.path.basename(name)
        return regex.search(path) is not None


def project_files(root: Path, secrets: list[str] | None = None) -> Iterator[str]:
    """Files and symbolic links, relative to `root`. What looks secret is added to `secrets`."""
    ignores, waiting = Ignores(root), [""]
    while waiting:
        folder = waiting.pop()
        with os.scandir(root / folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            path, is_folder = os.path.join(folder, entry.name), entry.is_dir(follow_symlinks=False)
            if entry.name in NEVER_ENTERED or ignores.covers(path, is_folder=is_folder):
                continue
            if looks_secret(entry.name):
                if secrets is not None:
                    secrets.append(path)
            elif not is_folder:
                if entry.is_symlink() or entry.is_file():
                    yield path
            elif not is_environment(entry.path):
                waiting.append(path)
