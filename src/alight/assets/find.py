"""Which assets a command needs. Quick when it needs none, or when nothing has changed."""

import os
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from alight.assets.asset import Asset, Assets, is_repository, parse_asset
from alight.assets.inputs import Inputs
from alight.project.code import Code
from alight.project.layers import Project
from alight.project.settings import Settings
from alight.store import digest, home, write_atomically

# Code with none of these words downloads nothing that a search would notice.
_SIGNS_IN_CODE: tuple[str, ...] = (
    *("pretrained", "transformers", "datasets", "hub", "nltk", "vllm", "timm", "HuggingFace"),
    *("download", "urllib", "http", "tiktoken", "torchvision", "evaluate.", "whisper", "clip."),
    *("comet_ml", "clearml", "keras.", "lm_eval", "trl"),
)
_SIGNS_IN_COMMAND = ("model", "pretrained", "dataset", "serve", ".yaml", ".yml", ".json", ".toml")
_MOST_VARIANTS = 256


class _Kept(Struct, frozen=True):
    key: str
    inputs: Inputs
    assets: Assets


def find_assets(
    command: tuple[str, ...], code: Code, project: Project, settings: Settings
) -> Assets:
    """`command` may hold a sweep's `{KEY}`s."""
    declared = tuple(parse_asset(entry, project.root) for entry in settings.assets)
    if code.modules and not code.shell:
        texts, signs = [module.source for module in code.modules], _SIGNS_IN_CODE
    else:
        texts, signs = (
            [*command, code.shell or "", *(m.source for m in code.modules)],
            _SIGNS_IN_COMMAND,
        )
    if not any(sign in text for text in texts for sign in signs):
        return Assets(declared)
    found = _search(command, code, settings)
    best: dict[str, Asset] = {}
    for asset in sorted(found.items, key=lambda asset: asset.certainty == "guess"):
        if is_repository(asset.name) and not _is_local(asset, project.cwd):
            is_declared = any(asset.label == each.label for each in declared)
            best.setdefault(
                asset.essence, replace(asset, certainty="declared") if is_declared else asset
            )
    # Whoever declares a kind of asset has answered the question of which ones the code loads.
    answered = {f"unnamed-{asset.kind}" for asset in declared}
    unresolved = [finding for finding in found.unresolved if finding.rule not in answered]
    return replace(found, items=(*declared, *best.values()), unresolved=tuple(unresolved))


def _is_local(asset: Asset, cwd: Path) -> bool:
    """A guess such as `out/best` may name a folder that the job has yet to write."""
    path = asset.name.partition("/")[0] if asset.certainty == "guess" else asset.name
    return asset.kind != "nltk" and not asset.files and os.path.isdir(cwd / path)


def _search(command: tuple[str, ...], code: Code, settings: Settings) -> Assets:
    sources = (part for module in code.modules for part in (str(module.path), module.source))
    given = repr((command, settings.sweep, settings.variables, code.shell))
    key = digest(given, str(os.stat(Path(__file__).with_name("search.py")).st_mtime_ns), *sources)
    file = home() / "cache/assets" / digest(str(code.project.cwd), str(code.script))
    with suppress(OSError, msgspec.DecodeError):
        kept = msgspec.msgpack.decode(file.read_bytes(), type=_Kept)
        if kept.key == key and kept.inputs.are_unchanged():
            return kept.assets

    from alight.assets.index import Index
    from alight.assets.search import search

    index, inputs = Index(code.modules), Inputs()
    results = [
        search(index, code, words, settings.variables, inputs)
        for words in _variants(command, settings.sweep)
    ]
    assets = replace(
        results[0],
        items=tuple(asset for result in results for asset in result.items),
        unresolved=tuple(dict.fromkeys(found for result in results for found in result.unresolved)),
    )
    with suppress(OSError, UnicodeError, OverflowError, TypeError):
        write_atomically(file, msgspec.msgpack.encode(_Kept(key, inputs, assets)))
    return assets


def _variants(command: tuple[str, ...], sweep: tuple[str, ...]) -> list[list[str]]:
    """COMMAND for each point of a sweep, leaving out what varies only in numbers."""
    axes = []
    for axis in sweep:
        key, _, listed = axis.partition("=")
        values = [value.strip() for value in listed.split(",")]
        named = [value for value in values if value.strip("0123456789.e-+")]
        axes.append([(f"{{{key.strip()}}}", value) for value in named or values[:1]])
    variants = []
    for point in islice(product(*axes), _MOST_VARIANTS):
        words = list(command)
        for placeholder, value in point:
            words = [word.replace(placeholder, value) for word in words]
        variants.append(words)
    return variants
