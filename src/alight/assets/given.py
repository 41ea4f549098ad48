"""Values that reach a script from outside: its command line, config files and environment."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from alight.assets.inputs import Inputs

Key = tuple[str, ...]
CONFIG_ENDINGS = (".yaml", ".yml", ".json", ".toml")
_MOST_ENTRIES = 20_000
_WORDS = {"true": True, "false": False, "null": None, "none": None, "~": None, "": None}


def key_of(text: str) -> Key:
    return tuple(text.lstrip("-+").replace("-", "_").replace("/", ".").lower().split("."))


class Given:
    def __init__(self, words: list[str], folders: list[Path], inputs: Inputs) -> None:
        self.words, self.inputs, self._folders = words, inputs, folders
        self.options: dict[Key, list[str]] = {}
        """For each option, the words up to the next one. The last use of an option wins."""
        self.operands: list[str] = []
        self.config: list[tuple[Key, Any]] = []
        self.lists: set[Key] = set()
        """The keys in `config` whose values are the entries of a list."""
        self.assigned: dict[str, str] = {}
        """Variables that COMMAND or the settings give the job."""
        self._overrides: dict[Key, Any] = {}
        current: list[str] | None = None
        for word in words:
            name, equals, value = word.partition("=")
            if equals and re.fullmatch(r"[-+]*[\w./-]+", name):
                # lm-eval and others pack several: --model_args pretrained=NAME,dtype=auto
                for pair in re.split(r",(?=\w+=)", word):
                    self.options[key_of(pair.partition("=")[0])] = [pair.partition("=")[2]]
                if current == [] and not word.startswith("-"):
                    current.append(word)
                current = None
            elif word.startswith("-") and value == "":
                current = self.options[key_of(word)] = []
            else:
                if current != []:
                    self.operands.append(word)
                if current is not None:
                    current.append(word)

    def variable(self, name: str) -> str | None:
        return self.assigned[name] if name in self.assigned else self.inputs.variable(name)

    def look_up(self, key: Key) -> list[Any]:
        """What COMMAND, or else a config file, gives a key such as ("model", "name")."""
        typed = [(name, values[0] if values else True) for name, values in self.options.items()]
        for entries in (typed, self.config):
            exact = [value for name, value in entries if name == key]
            alike = [v for name, v in entries if name[-len(key) :] == key[-len(name) :]]
            if found := exact or alike:
                return [self._expand(value) for value in found]
        return []

    def read_config(self, name: str, under: Key = ()) -> Any:
        """Take in a config file, if there is one of that name. Returns what it holds."""
        for folder in self._folders:
            if (text := self.inputs.text(folder / os.path.expanduser(name))) is not None:
                tree = _parse(text, name)
                self.config += islice(self._flatten(tree, under), _MOST_ENTRIES)
                return tree
        return None

    def read_hydra_main(self, script: Path, folder: Any, name: Any) -> None:
        """The configs of a script's `@hydra.main(folder, name)`, unless COMMAND names others."""
        folder, name = (
            (self.options.get((key,)) or self.options.get((short,)) or [default])[0]
            for key, short, default in (("config_path", "cp", folder), ("config_name", "cn", name))
        )
        top = script.parent / (folder if isinstance(folder, str) else "")
        for word in self.words:  # `+experiment=big` adds a group that no list names
            if added := re.fullmatch(r"\+([\w/]+)=([\w./-]+)", word):
                self._read_hydra(top, tuple(added[1].split("/")), added[2])
        self._read_hydra(top, (), str(name))

    def _read_hydra(self, top: Path, group: Key, name: str, depth: int = 0) -> None:
        """A Hydra config and the ones that its `defaults` list, or COMMAND, picks."""
        file = f"{top.joinpath(*group, name.removesuffix('.yaml'))}.yaml"
        tree = self.read_config(file, key_of(".".join(group)) if group else ())
        defaults = tree.get("defaults") if isinstance(tree, dict) and depth < 4 else None
        # Backwards, since an `override` comes after the entry that it replaces.
        for entry in defaults[::-1] if isinstance(defaults, list) else ():
            pairs = entry.items() if isinstance(entry, dict) else [("", entry)]
            for spelt, choice in pairs:
                path = spelt.rpartition(" ")[2].partition("@")[0]
                inner = (*(() if path.startswith("/") else group), *filter(None, path.split("/")))
                key = key_of(".".join(inner)) if path else ()
                if spelt.startswith("override "):
                    self._overrides.setdefault(key, choice)
                    continue
                picked = self.options.pop(key, [str(self._overrides.get(key, choice))])
                for each in "".join(picked).split(","):
                    self._read_hydra(top, inner, each, depth + 1)

    def _flatten(self, tree: Any, key: Key, depth: int = 0) -> Iterator[tuple[Key, Any]]:
        """A list's entries share its key. Every node yields, so that a limit bounds the work."""
        if not isinstance(tree, dict | list) or depth > 12:
            yield key or ("",), tree if depth <= 12 else None
            return
        yield ("",), None
        if isinstance(tree, list):
            self.lists.add(key)
        pairs = tree.items() if isinstance(tree, dict) else (("<<", value) for value in tree)
        for name, value in pairs:
            yield from self._flatten(
                value, key if name == "<<" else (*key, *key_of(name)), depth + 1
            )

    def _expand(self, value: Any) -> Any:
        """Follow a `${other.key}`, once."""
        if not isinstance(value, str):
            return value

        def other(found: re.Match[str]) -> str:
            key, config = key_of(found[1]), dict(self.config)
            return str((self.options.get(key) or [config.get(key, found[0])])[0])

        return _WORDS.get(value.lower(), re.sub(r"\$\{([\w.]+)\}", other, value))


def _parse(text: str, name: str) -> Any:
    # A config that the job cannot read either is for the job to complain about.
    with suppress(ValueError, RecursionError):
        if name.lower().endswith(".json"):
            return json.loads(text)
        if name.lower().endswith(".toml"):
            import tomllib

            return tomllib.loads(text)
        import yaml

        with suppress(yaml.YAMLError):
            return yaml.load(text, yaml.BaseLoader)  # all text, and any tag is let pass
    return None
