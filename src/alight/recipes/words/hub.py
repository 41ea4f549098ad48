"""Where a model's files are, and exactly which version they are."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from store import Problem

# What bert.py reads. For any other model, sentence-transformers fetches what else it needs.
SETTINGS = ["modules.json", "config*.json", "*_config.json", "1_Pooling/*", "tokenizer.json"]


class Model(NamedTuple):
    name: str
    revision: str
    folder: Path


def find_model(name: str, revision: str | None = None) -> Model:
    """`name` is a folder or a model on the Hugging Face Hub."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        model = Model(str(folder), digest(folder), folder)
        if revision not in (None, model.revision):
            raise Problem(f"The model in {folder} has changed. Run embed.py again.")
        return model

    from huggingface_hub import errors, hf_hub_download, snapshot_download, utils

    utils.disable_progress_bars("huggingface_hub.snapshot_download")  # these files are tiny
    try:
        patterns = {"allow_patterns": SETTINGS, "ignore_patterns": "onnx/*"}
        folder = Path(snapshot_download(name, revision=revision, **patterns))
        with suppress(errors.EntryNotFoundError):
            hf_hub_download(name, "model.safetensors", revision=folder.name)
    except (OSError, ValueError) as error:
        raise Problem(
            f"Cannot get the model {name}: {str(error).splitlines()[0]} "
            "Give a folder, or a full name such as sentence-transformers/all-mpnet-base-v2."
        ) from error
    return Model(name, folder.name, folder)


def digest(folder: Path) -> str:
    """Stands for the revision of a model that did not come from the Hub."""
    total = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".json", ".txt", ".model", ".safetensors", ".bin"):
            with path.open("rb") as file:
                while data := file.read(1 << 20):
                    total.update(data)
    return f"sha256:{total.hexdigest()}"
