"""Counts that a Hydra config gives to Lightning's Trainer, which beat the job's defaults."""

import re
from collections.abc import Iterator

from alight.assets.given import Given, Key
from alight.assets.inputs import Inputs
from alight.project.code import Code
from alight.project.outline import Use


def trainer_counts(code: Code, main: Use) -> Iterator[tuple[str, str, list[int]]]:
    """Each keyword, its name as an override, and every value that it may end up with."""
    given = Given(list(code.command.words), [code.project.cwd], Inputs())
    folder, name = (main.keywords.get(keyword) for keyword in ("config_path", "config_name"))
    given.read_hydra_main(code.modules[0].path, folder, name)
    trainers = {
        key[:-1]
        for key, value in given.config
        if key[-1] == "_target_" and re.fullmatch(r"\w*lightning[\w.]*\.Trainer", str(value))
    }
    if len(trainers) != 1:
        return
    (trainer,) = trainers
    for keyword in ("devices", "num_nodes"):
        key = (*trainer, keyword)
        counts = _counts(given, key)
        sets_it = rf"\b{keyword}\W*=[^=]"
        if counts and not any(re.search(sets_it, module.source) for module in code.modules):
            yield keyword, ".".join(key), counts


def _counts(given: Given, key: Key) -> list[int]:
    """Empty unless all are plain numbers. Which config wins is Hydra's to say, so all count."""
    values = given.options.get(key) or [v for at, v in given.config if at[-2:] == key[-2:]]
    is_list = key not in given.options and any(at[-2:] == key[-2:] for at in given.lists)
    return [] if is_list or not all(str(v).isdecimal() for v in values) else list(map(int, values))
