"""Which of the imported modules' functions and classes the entry script can lead to."""

from collections import defaultdict
from collections.abc import Sequence

from alight.project.modules import Module
from alight.project.outline import MAIN

# A module's index, and a top-level name in it; "" is the code that runs on import.
_Place = tuple[int, str]


def reached_owners(modules: Sequence[Module]) -> list[set[str]]:
    """For each module. All of the entry script, which comes first, counts as reached."""
    defined: dict[str, list[int]] = defaultdict(list)
    named: dict[str, list[int]] = defaultdict(list)
    for index, module in enumerate(modules):
        is_package = module.path.name == "__init__.py"
        named[module.path.parent.name if is_package else module.path.stem].append(index)
        for owner in module.outline.mentions:
            defined[owner].append(index)

    def targets(name: str) -> list[_Place]:
        parts = name.lstrip(".").split(".")
        if parts[0] not in named and not name.startswith(".") and not named.keys() & parts[:-1]:
            return []
        for position, part in enumerate(parts[1:], 1):
            # If the module before it does not define the name, it passes another's on.
            here = [
                index
                for index in defined.get(part, ())
                if index in named.get(parts[position - 1], ())
            ]
            if here or (part in defined and part not in named):
                return [(index, part) for index in here or defined[part]]
        whole = named.get(parts[-1], ())  # handed to getattr, perhaps
        return [(i, owner) for i in whole for owner in modules[i].outline.mentions if owner != MAIN]

    leads: dict[_Place, set[str]] = defaultdict(set)
    for index, module in enumerate(modules):
        for use in module.outline.uses + (() if index else module.outline.unused):
            leads[index, use.owner].add(use.name)
    reached: list[set[str]] = [set() for _ in modules]
    waiting = [(index, "") for index in range(len(modules))]
    waiting += [(0, owner) for entry in modules[:1] for owner in entry.outline.mentions]
    followed: set[str] = set()
    while waiting:
        index, owner = waiting.pop()
        if owner not in reached[index]:
            reached[index].add(owner)
            waiting += [(index, name) for name in modules[index].outline.mentions.get(owner, ())]
            waiting += [place for name in leads[index, owner] - followed for place in targets(name)]
            followed |= leads[index, owner]
    return reached
