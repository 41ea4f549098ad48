"""Which of a repository's files a loader needs. Most repositories hold their weights many times."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from posixpath import basename, dirname

from alight.assets.asset import Asset

# In order of preference.
_FORMATS = {
    "safetensors": (".safetensors",),
    "torch": (".bin", ".pt", ".pth", ".ckpt"),
    "tensorflow": (".h5", ".keras"),
    "flax": (".msgpack",),
    "onnx": (".onnx", ".onnx_data", ".onnx.data"),
    "other": (".nemo", ".npz", ".ot", ".tflite", ".pb", ".mlmodel", ".pdparams"),
    "gguf": (".gguf", ".ggml"),
}
_EXPORTS = r"(onnx|openvino|coreml|original|metal|runs|logs|checkpoint-\d+|.*\.mlpackage)/"
_CLUTTER = (".gitattributes", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".mp4", ".zip")
_USUAL_NAME = r"((diffusion_)?(pytorch_|tf_|flax_)?model|adapter_model)"
_NEEDS_NO_WEIGHTS = r"(Tokenizer(Fast)?|Config|Processor(Fast)?|FeatureExtractor)\.from_pretrained$"


def needed_files(asset: Asset, files: Iterable[str]) -> list[str]:
    if asset.files:
        unwanted = asset.options.get("ignore_patterns") or ()
        return [
            name for name in files if _matches(name, asset.files) and not _matches(name, unwanted)
        ]
    options = asset.options
    subfolder = f"{options['subfolder'].strip('/')}/" if options.get("subfolder") else ""
    wanted = _format_asked_for(asset)
    files = [name for name in files if name.startswith(subfolder) or "/" not in name]
    kept = [
        name
        for name in files
        if not name.lower().endswith(_CLUTTER)
        and (not re.match(_EXPORTS, name.removeprefix(subfolder)) or name.startswith(f"{wanted}/"))
    ]
    small = [name for name in kept if not format_of(name)]
    if options.get("gguf_file"):
        return [name for name in files if name in small or name == options["gguf_file"]]
    if not needs_weights(asset):
        return small
    folders = defaultdict(list)
    for name in kept if any(map(format_of, kept)) else files:
        if format_of(name):
            folders[dirname(name)].append(name)
    if "model_index.json" in files or subfolder or wanted in folders:
        folders.pop("", None)  # single-file copies of what the folders hold
    chosen = (_one_copy(names, wanted, options.get("variant")) for names in folders.values())
    return small + [name for names in chosen for name in names]


def needs_weights(asset: Asset) -> bool:
    return not re.search(_NEEDS_NO_WEIGHTS, asset.loader)


def _one_copy(names: list[str], wanted: str | None, variant: str | None) -> list[str]:
    """The files that make up one set of weights, among those of one folder."""
    present = {format_of(name) for name in names}
    for usual in (True, False):
        for kind in (wanted, *_FORMATS):
            if kind not in present:
                continue
            alike = [name for name in names if format_of(name) == kind]
            if not usual:  # GGUF files are alternatives, and which one is wanted is unknown
                return [] if kind == "gguf" and len(alike) > 1 else alike
            for infix in ([rf"\.{re.escape(variant)}"] if variant else []) + [""]:
                pattern = rf"{_USUAL_NAME}({infix}(-\d+-of-\d+)?|-\d+-of-\d+{infix})\.\w+"
                if found := [name for name in alike if re.fullmatch(pattern, basename(name))]:
                    return found
    return []


def _format_asked_for(asset: Asset) -> str | None:
    options, owner = asset.options, asset.loader.removesuffix(".from_pretrained").split(".")[-1]
    signs = {
        "torch": options.get("use_safetensors") is False,
        "tensorflow": options.get("from_tf") or re.match("TF[A-Z]", owner),
        "flax": options.get("from_flax") or owner.startswith("Flax"),
        "onnx": options.get("backend") == "onnx" or owner.startswith("ORT"),
        "openvino": options.get("backend") == "openvino",
    }
    return next((kind for kind, sign in signs.items() if sign), None)


def format_of(name: str) -> str | None:
    return next((kind for kind, endings in _FORMATS.items() if name.endswith(endings)), None)


def _matches(name: str, patterns: str | Iterable[str]) -> bool:
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return any(fnmatchcase(name, each + "*" * each.endswith("/")) for each in patterns)
