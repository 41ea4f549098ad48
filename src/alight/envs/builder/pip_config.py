"""pip's configuration, translated for uv, which does not read it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

HOST_CONFIG = "ALIGHT_HOST_PIP_CONFIG"
"""The text of the host's files, for a build inside a container."""

_UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "client-cert": "SSL_CLIENT_CERT",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "retries": "UV_HTTP_RETRIES",
    "timeout": "UV_HTTP_TIMEOUT",
}
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


def config_files() -> list[str]:
    """Where pip looks, the weakest first."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    users = [os.path.expanduser("~/.pip/pip.conf"), f"{own}/pip/pip.conf"]
    files = [
        *(f"{folder}/pip/pip.conf" for folder in shared),
        "/etc/pip.conf",
        *([] if os.path.exists(named) else users),
        f"{sys.prefix}/pip.conf",
        named,
    ]
    return [os.path.abspath(path) for path in files if os.path.isfile(path)]


def read_options() -> dict[str, str]:
    """The options in force for `pip install`."""
    import configparser

    from .order import BuildError

    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(config_files(), encoding="utf-8-sig")
        parser.read_string(os.environ.get(HOST_CONFIG, ""))
    except (configparser.Error, UnicodeError):  # whose text may quote a password
        cause = f"One of pip's configuration files cannot be read: {', '.join(config_files())}."
        raise BuildError(cause, "Correct it; `pip config list` names the line.") from None
    pairs = [
        pair for part in ("global", "install") if part in parser for pair in parser.items(part)
    ]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    spelt = ((name.lower().replace("_", "-").lstrip("-"), value.strip()) for name, value in pairs)
    return {_ALIASES.get(name, name): value for name, value in spelt if value}


def _is_on(options: Mapping[str, str], name: str) -> bool:
    return options.get(name, "").lower() in ("1", "true", "yes", "on", "y", "t")


def local_path(location: str) -> str:
    """The file or folder that a link names, or "" if it is remote."""
    from urllib.parse import unquote, urlsplit

    if location.startswith("file:"):
        return unquote(urlsplit(location).path)
    return "" if "://" in location else os.path.abspath(os.path.expanduser(location))


def local_paths(options: Mapping[str, str], *names: str) -> list[str]:
    paths = (local_path(word) for name in names for word in options.get(name, "").split())
    return [path for path in paths if path]


def _usable(locations: str) -> list[str]:
    """pip passes over a local index or folder of links that does not exist; uv would stop."""
    from pathlib import Path

    places = [(word, local_path(word)) for word in locations.split()]
    return [
        Path(path).as_uri() if path else word
        for word, path in places
        if not path or os.path.exists(path)
    ]


def uv_variables(options: Mapping[str, str]) -> dict[str, str]:
    """Variables, not options: other users can read a command line. uv's own settings win."""
    given = dict(options)
    given["extra-index-url"] = " ".join(_usable(given.get("extra-index-url", "")))
    given["find-links"] = ",".join(_usable(given.get("find-links", "")))
    given["timeout"] = given.get("timeout", "").partition(".")[0]
    if given.get("keyring-provider") != "subprocess":
        given.pop("keyring-provider", None)
    variables = {uv: given[pip] for pip, uv in _UV_VARIABLES.items() if given.get(pip)}
    if given["extra-index-url"]:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's meaning of several indexes
    if "UV_DEFAULT_INDEX" in os.environ:
        variables.pop("UV_INDEX_URL", None)
    variables.update(os.environ)
    if "cert" in options:
        path = os.path.expanduser(options["cert"])
        variables["SSL_CERT_DIR" if os.path.isdir(path) else "SSL_CERT_FILE"] = path
    if "proxy" in options:
        variables.update(HTTP_PROXY=options["proxy"], HTTPS_PROXY=options["proxy"])
    return variables


def uv_flags(options: Mapping[str, str]) -> list[str]:
    """For `uv pip compile` and `uv pip install`."""
    flags = ["--no-index"] if _is_on(options, "no-index") else []
    flags += ["--prerelease=allow"] if _is_on(options, "pre") else []
    for name in ("no-binary", "only-binary"):
        flags += [f"--{name}={word}" for word in options.get(name, "").replace(",", " ").split()]
    return flags


def has_own_index(options: Mapping[str, str]) -> bool:
    variables = uv_variables(options)
    named = " ".join(variables.get(name, "") for name in (*UV_INDEXES, "UV_TORCH_BACKEND")).split()
    return _is_on(options, "no-index") or any("//pypi.org/" not in word for word in named)
