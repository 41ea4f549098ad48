"""Where a model's files are, and exactly which version they are."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from store import Problem

# What bert.py reads. For any other model, sentence-transformers fetches what else it needs.
FILES = (
    "modules.json",
    "config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "model.safetensors",
)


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

    from huggingface_hub import errors, hf_hub_download

    name = name if "/" in name else f"sentence-transformers/{name}"
    advice = "Give a folder, or a full name such as sentence-transformers/all-mpnet-base-v2."
    found = None
    try:
        for file in FILES:
            with suppress(errors.EntryNotFoundError):
                path = hf_hub_download(name, file, revision=found.name if found else revision)
                found = Path(path.removesuffix(file))
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise Problem(f"Cannot get the model {name}: {reason} {advice}") from error
    if found is None:
        raise Problem(f"Cannot get the model {name}: it is not here, nor within reach. {advice}")
    return Model(name, found.name, found)


def digest(folder: Path) -> str:
    """Stands for the revision of a model that did not come from the Hub."""
    total = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".json", ".txt", ".model", ".safetensors", ".bin"):
            with path.open("rb") as file:
                while data := file.read(1 << 20):
                    total.update(data)
    return f"sha256:{total.hexdigest()}"
