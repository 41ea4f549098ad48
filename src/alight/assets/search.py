"""Read the project's code, COMMAND and config files for what the job will download."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from alight.assets.asset import Asset, Assets, is_repository
from alight.assets.branches import will_run
from alight.assets.calls import Unresolved, assets_of, check_other
from alight.assets.given import CONFIG_ENDINGS, Given, Key, key_of
from alight.assets.index import Index
from alight.assets.inputs import Inputs
from alight.assets.loaders import NLTK_NEEDS, loader_for
from alight.assets.values import Evaluator
from alight.assets.variables import LOCATIONS
from alight.errors import Finding
from alight.project.code import Code

_MODEL_KEY = (
    r"(\w*(model|encoder|tokenizer|backbone|llm)s?|pretrained|checkpoint|repo)"
    r"(_?(name|id|path|or|checkpoint))*"
)
_DATASET_KEY = r"\w*dataset(_?(name|id|path))?"
_USES_THE_HUB = {"transformers", "trl", "peft", "vllm", "lm_eval", "diffusers", "unsloth", "sglang"}


def search(
    index: Index, code: Code, words: list[str], variables: dict[str, str], inputs: Inputs
) -> Assets:
    """`words` is COMMAND as one task of a sweep gets it."""
    given = _given(index, code, words, variables, inputs)
    evaluator = Evaluator(index, given)
    own_token = any(name in index.calls for name in ("login", "load_dotenv"))
    items: list[Asset] = []
    unresolved: list[Finding] = []
    calls = (call for alike in index.calls.values() for call in alike)
    for call in sorted(calls, key=lambda call: (call.scope.path, call.node.lineno)):
        try:
            if not (loader := loader_for(call.dotted)):
                check_other(call, evaluator)
                continue
            if (runs := will_run(call, index, evaluator.values)) is False:
                continue
            file, line = code.name(call.scope.path), call.node.lineno
            for asset in assets_of(call, loader, evaluator, code.project.cwd):
                has_token = own_token or bool(call.argument(None, "token", "use_auth_token"))
                located = replace(asset, file=file, line=line, own_token=has_token)
                items.append(located if runs else replace(located, certainty="guess"))
        except Unresolved as obstacle:
            if will_run(call, index, evaluator.values) is False:
                continue
            file, line = code.name(call.scope.path), call.node.lineno
            name = ".".join(call.dotted.lstrip("?.").split(".")[-2:])
            message = f"{name} may need the internet, and {obstacle.reason}."
            unresolved.append(Finding(obstacle.rule, "warning", message, obstacle.fix, file, line))

    imports = frozenset(
        each.module.partition(".")[0] for m in code.modules for each in m.outline.imports
    )
    nameless = any(finding.rule.startswith("unnamed") for finding in unresolved)
    has_model = any(asset.kind == "model" for asset in items)
    if nameless or not code.modules or code.shell or (imports & _USES_THE_HUB and not has_model):
        names = {asset.name for asset in items}
        items += [asset for asset in _guesses(index, given, evaluator) if asset.name not in names]
    nltk_names = {
        use.name for m in code.modules for use in m.outline.uses if use.name.startswith("nltk.")
    }
    for package in sorted(
        {NLTK_NEEDS.get(part, "") for name in nltk_names for part in name.split(".")} - {""}
    ):
        if not any(asset.kind == "nltk" and asset.name == package for asset in items):
            items.append(
                Asset(kind="nltk", name=package, loader="nltk.download", certainty="guess")
            )
    environ = {
        name: values[0]
        for name, value in index.environ
        if name in LOCATIONS
        and len(values := evaluator.values(value)) == 1
        and isinstance(values[0], str)
        if not (value.node in _defaults(index) and given.variable(name))
    }
    return Assets(tuple(items), tuple(unresolved), environ, imports)


def _defaults(index: Index) -> set[ast.expr]:
    return {each.node for call in index.calls.get("setdefault", ()) if (each := call.argument(1))}


def _given(
    index: Index, code: Code, words: list[str], variables: dict[str, str], inputs: Inputs
) -> Given:
    entry = code.command.script or code.command.module or code.command.text
    place = code.command.words.index(entry) + 1 if entry in code.command.words else 1
    assigned = dict(word.split("=", 1) for word in words[:place] if re.match(r"\w+=", word))
    arguments = words[place:]
    if code.shell:
        arguments = _shell_words(code.shell, arguments)
    folders = [
        code.project.cwd,
        *(module.path.parent for module in code.modules[:1]),
        code.project.root,
    ]
    given = Given(arguments, list(dict.fromkeys(folders)), inputs)
    given.assigned = variables | assigned

    named = [word.rpartition("=")[2].lstrip("@") for word in arguments]
    replaced = {
        default.node
        for option in index.options.values()
        if any(key_of(flag) in given.options for flag in option.flags)
        if (default := option.call.argument(None, "default"))
    }
    constants = [
        getattr(text.node, "value", "") for text in index.texts if text.node not in replaced
    ]
    evaluator = Evaluator(index, given)
    opened = [*index.calls.get("open", ()), *index.calls.get("load", ())]
    computed = [value for call in opened for value in evaluator.values(call.argument(0))]
    for name in dict.fromkeys((*named, *constants, *computed)):
        if isinstance(name, str) and name.lower().endswith(CONFIG_ENDINGS) and name.isprintable():
            given.read_config(name)
    for call in index.calls.get("main", ()):
        if call.dotted == "hydra.main":
            folder, name = (
                next(iter(evaluator.values(call.argument(place, keyword))), None)
                for place, keyword in enumerate(("config_path", "config_name"))
            )
            given.read_hydra_main(call.scope.path, folder, name)
    return given


def _shell_words(script: str, arguments: list[str]) -> list[str]:
    """A shell script's words, with its own plain variables filled in. Only good for guessing."""
    known = {str(number): word for number, word in enumerate(arguments, 1)} | {
        "@": " ".join(arguments)
    }
    words: list[str] = []
    for line in re.sub(r"(?m)(^|\s)#.*|[\"'\\]", "", script).splitlines():
        filled = re.sub(
            r"\$\{?(\w+|@)(?::?-([^}]*))?\}?", lambda m: known.get(m[1]) or m[2] or m[0], line
        )[:4096]
        if assignment := re.fullmatch(r"\s*(?:export\s+)?(\w+)=(\S*)\s*", filled):
            known[assignment[1]] = assignment[2]
        else:
            words += filled.split()
    return words


def _guesses(index: Index, given: Given, evaluator: Evaluator) -> Iterator[Asset]:
    """Values that look like a repository, under a key that speaks of a model or a data set."""
    pairs: list[tuple[Key, Any]] = [
        (key, words[0]) for key, words in given.options.items() if words
    ]
    pairs += [(key, value) for key, value in given.config if key not in given.options]
    pairs += [((name,), v) for name, o in index.options.items() for v in evaluator.option(name, o)]
    pairs += [
        (("model",), word)
        for before, word in zip(given.words, given.words[1:], strict=False)
        if before == "serve"
    ]
    for key, value in pairs:
        if not isinstance(value, str) or not is_repository(value):
            continue
        tail = "_".join(key[-2:] if key[-1] in ("name", "id", "path") else key[-1:])
        # Without an organisation, only Transformers' own spelling is trusted.
        if ("/" in value or tail.endswith("model_name_or_path")) and not re.search(
            r"\.(pth?|ckpt|bin|py|json|ya?ml|txt|csv)$", value
        ):
            if re.fullmatch(_MODEL_KEY, tail):
                yield Asset(kind="model", name=value, certainty="guess")
            elif re.fullmatch(_DATASET_KEY, tail):
                config = given.look_up(("dataset_config_name",)) or given.look_up(
                    ("dataset_config",)
                )
                options = {"name": config[0]} if config and config[0] else {}
                yield Asset(
                    kind="dataset",
                    name=value,
                    loader="datasets.load_dataset",
                    options=options,
                    certainty="guess",
                )
