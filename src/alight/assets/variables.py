"""The job's variables: where its downloads lie, and what runs offline."""

import os
from collections.abc import Mapping
from pathlib import Path

from alight.assets.asset import Assets
from alight.node.offline import SWITCH
from alight.project.settings import Settings
from alight.shell import Variable
from alight.sites.schema import Site
from alight.store import home, store_root

HUB_CACHES = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "TRANSFORMERS_CACHE")
LOCATIONS = (
    *HUB_CACHES,
    *("HF_DATASETS_CACHE", "SENTENCE_TRANSFORMERS_HOME", "XDG_CACHE_HOME"),
    *("HF_ENDPOINT", "NLTK_DATA", "NLTK_DOWNLOAD_URL"),
)

# Variable, value, the variable that names a server of the user's own, and the import that calls
# for it. Other libraries load the first two behind the code's back, so those are always set.
_OFFLINE_MODES = (
    ("HF_HUB_OFFLINE", "1", "HF_ENDPOINT", None),
    ("WANDB_MODE", "offline", "WANDB_BASE_URL", None),
    ("COMET_START_ONLINE", "0", "COMET_URL_OVERRIDE", "comet_ml"),
    ("CLEARML_OFFLINE_MODE", "1", "CLEARML_API_HOST", "clearml"),
)


def nodes_online(site: Site, settings: Settings) -> bool | None:
    """None means that only the job can tell."""
    if settings.online is not None:
        return settings.online
    return True if site.is_local else site.online


def job_environ(assets: Assets, site: Site, settings: Settings) -> dict[str, str]:
    """The environment that the job's libraries will see, before this package adds to it."""
    environ = dict(os.environ)
    for variable in site.variables:
        if variable.force or variable.name not in environ:
            value = os.path.expandvars(variable.value) if variable.expand else variable.value
            if "$" not in value:  # the rest is known only inside the job
                environ[variable.name] = value
    own = {name: v for name, v in settings.variables.items() if not v.startswith("{secret:")}
    return environ | own | assets.environ


def downloads_folder(site: Site) -> Path:
    return store_root(site.work_area) / "downloads"


def hub_home(environ: Mapping[str, str]) -> Path:
    caches = environ.get("XDG_CACHE_HOME") or "~/.cache"
    return _path(environ.get("HF_HOME") or f"{caches}/huggingface")


def hub_cache(environ: Mapping[str, str]) -> Path:
    named = environ.get("HF_HUB_CACHE") or environ.get("HUGGINGFACE_HUB_CACHE")
    return _path(named) if named else hub_home(environ) / "hub"


def cache_variables(assets: Assets, site: Site, environ: Mapping[str, str]) -> list[Variable]:
    """Send downloads to the work area, unless the user has a cache of their own."""
    folder = downloads_folder(site)
    if folder.is_relative_to(home()):
        return []
    kinds = {asset.kind for asset in assets.items}
    own_cache = any(map(environ.get, HUB_CACHES)) or (
        hub_cache(environ).is_dir() and any(hub_cache(environ).glob("*--*"))
    )
    wanted = []
    if not own_cache and (kinds & {"model", "dataset"} or (folder / "hub").exists()):
        wanted.append(("HF_HUB_CACHE", "hub"))
        if "dataset" in kinds or (folder / "datasets").exists():
            wanted.append(("HF_DATASETS_CACHE", "datasets"))
    if "nltk" in kinds or (folder / "nltk").exists():
        wanted.append(("NLTK_DATA", "nltk"))
    reason = "The job reads the models and data that were downloaded on the login node."
    return [
        Variable(name, str(folder / sub), reason) for name, sub in wanted if name not in environ
    ]


def offline_variables(
    assets: Assets, online: bool | None, environ: Mapping[str, str]
) -> list[Variable]:
    if online:
        return []
    reason = "A download from a host that is out of reach fails within seconds instead of hanging."
    variables = [Variable(SWITCH, "1", reason)]
    if online is False:
        variables += [
            Variable(name, value, "The nodes have no internet access, so libraries work offline.")
            for name, value, own_server, library in _OFFLINE_MODES
            if not environ.get(own_server) and (library is None or library in assets.imports)
        ]
    return variables


def _path(text: str) -> Path:
    return Path(os.path.abspath(os.path.expandvars(os.path.expanduser(text))))
