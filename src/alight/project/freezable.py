"""Find the sources and configuration to freeze, without wading through data or results."""

import os
import re
from pathlib import Path

from alight.errors import Finding, Refusal
from alight.project.files import ENVIRONMENT_MARKS, NEVER_ENTERED, Ignores, looks_secret

MOST_FILES = 60_000
# A folder that shows this many entries and no source holds data, and is read no further.
MOST_BARREN = 2_000
MOST_ENTRIES = 100_000
# Among this few folders, a package or a config folder is still looked for.
_MOST_PROBED = 20
# More JSON or YAML files than this in one ordinary folder are samples, not settings.
MOST_LOOSE = 300
# Past this many files, folders that git ignores are left out, but for what the script imports.
MOST_BEFORE_IGNORING = 2_000

SOURCES = (".py", ".sh", ".cu", ".cpp", ".jinja")
CONFIGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin", ".json5", ".jsonnet")
_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".h5", ".keras", ".distcp", ".msgpack")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CONFIG_WORDS = _set("cfg cfgs conf config configs configuration hparams params recipes settings")
_OUTPUT_FOLDERS = _set(
    "artifacts cache checkpoint checkpoints ckpt ckpts hydra log logs mlruns multirun out output "
    "outputs predictions result results run runs saved saves wandb"
)
_DATA_FOLDERS = _set("corpus data dataset datasets")
_OUTPUT_NAMES = _set(
    "best cache checkpoint ckpt done history latest leaderboard log logs losses metric metrics out "
    "output outputs predictions preds progress report result results score scores state stats "
    "status summary tokenizer vocab"
)


def _words(name: str) -> list[str]:
    return re.split(r"[^a-z]+", name.lower())


def role(path: str) -> str:
    """By its place and name, a file with a config's suffix is `config`, `output` or `unsure`."""
    *folders, name = path.split("/")
    for words in map(_words, folders):
        if _CONFIG_WORDS.intersection(words):
            return "config"
        if _OUTPUT_FOLDERS.intersection(words):
            return "output"
    words = _words(os.path.splitext(name)[0])
    if _OUTPUT_NAMES.intersection(words):
        return "unsure" if _CONFIG_WORDS.intersection(words) and "best" not in words else "output"
    return "config" if name.endswith((".toml", ".gin")) else "unsure"


class Walk:
    """`found` maps each path, relative to the root, to whether it is surely no job's output."""

    def __init__(self, root: Path, leave_out: set[str]) -> None:
        self.root, self.leave_out = root, leave_out
        self.ignores = Ignores(root)
        self.found: dict[str, bool] = {}
        self.beside_weights: set[str] = set()
        self._visit("", in_configs=False)

    def _visit(self, folder: str, *, in_configs: bool) -> int:
        """Returns how many entries it took to find nothing, or 0 if there is code below."""
        prefix = f"{folder}/" if folder else ""
        try:
            files, folders, links = self._list(folder, in_configs)
        except OSError:
            return 0
        if folder and any(mark in files or mark in folders for mark in ENVIRONMENT_MARKS):
            return 0
        sources = [name for name in files if name.endswith(SOURCES)]
        configs = [name for name in files if name.endswith(CONFIGS)]
        is_crowded = folder and len(self.found) + len(sources) > MOST_BEFORE_IGNORING
        if is_crowded and not in_configs and self.ignores.covers(folder, is_folder=True):
            return len(files) + 1
        if len(configs) > MOST_LOOSE and not in_configs:
            configs = []
        may_be_checkpoint = configs and folder and not sources and not in_configs
        if may_be_checkpoint and any(name.endswith(_WEIGHTS) for name in files):
            self.beside_weights.add(folder)
            configs = []
        for name in sources:
            self._add(prefix + name, is_firm=True)
        for name in configs:
            self._consider(prefix + name, is_beside_code=bool(sources) or not folder)

        is_fertile = bool(sources) or in_configs or not folder
        barren = len(files) + len(folders) + 20  # opening a folder costs as much as 20 entries
        for name in sorted(folders + links):
            is_config = bool(_CONFIG_WORDS.intersection(_words(name)))
            if (name in links and (in_configs or not is_config)) or not self._enters(prefix, name):
                continue
            if barren > (MOST_ENTRIES if is_fertile else MOST_BARREN):
                if not is_fertile and len(folders) > _MOST_PROBED:
                    break
                if not self._holds_code(prefix + name, is_config):
                    continue
            is_config = in_configs or (is_config and role(f"{prefix}{name}/_") == "config")
            below = self._visit(prefix + name, in_configs=is_config)
            barren, is_fertile = barren + below, is_fertile or not below
        return 0 if is_fertile else barren

    def _list(self, folder: str, in_configs: bool) -> tuple[list[str], list[str], list[str]]:
        files: list[str] = []
        folders: list[str] = []
        links: list[str] = []
        most = MOST_ENTRIES if in_configs or not folder else MOST_BARREN
        with os.scandir(self.root / folder) as listing:
            for number, entry in enumerate(listing):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
                elif entry.name.endswith(".py"):
                    files.append(entry.name)
                    most = MOST_ENTRIES
                elif entry.is_symlink() and not entry.name.endswith(CONFIGS + SOURCES + _WEIGHTS):
                    links += [entry.name] * bool(_CONFIG_WORDS.intersection(_words(entry.name)))
                else:
                    files.append(entry.name)
                if number >= most:
                    break
        return files, folders, links

    def _enters(self, prefix: str, name: str) -> bool:
        is_hidden = name.startswith(".") or name in NEVER_ENTERED or looks_secret(name)
        return not is_hidden and f"{self.root}/{prefix}{name}" not in self.leave_out

    def _holds_code(self, folder: str, is_config: bool) -> bool:
        return is_config or folder == "src" or os.path.exists(f"{self.root}/{folder}/__init__.py")

    def _consider(self, path: str, *, is_beside_code: bool) -> None:
        kind, name = role(path), os.path.basename(path)
        if kind != "config" and is_beside_code:  # a folder of code, even if it is called `run`
            words = set(_words(name))
            kind = "config" if words & _CONFIG_WORDS and not words & _OUTPUT_NAMES else role(name)
        if kind == "unsure":
            is_data = _DATA_FOLDERS.intersection(path.split("/")[:-1]) and name.endswith(".json")
            if not is_data and not self.ignores.covers(path):
                self._add(path, is_firm=False)
        elif kind == "config":
            self._add(path, is_firm=True)

    def _add(self, path: str, *, is_firm: bool) -> None:
        self.found[path] = is_firm
        if len(self.found) > MOST_FILES:
            raise too_large(f"{self.root} holds over {MOST_FILES:,} sources and config files")


def too_large(what: str) -> Refusal:
    fix = "Mark the project's own folder with an empty alight.toml, or pass --no-freeze."
    return Refusal(Finding("too-large-to-freeze", "error", f"{what}, too much to freeze.", fix))
