"""Read the files that list a project's packages into one flat request."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from alight.envs.builder.order import is_pin
from alight.envs.builder.pip_config import local_path
from alight.envs.environment import EnvSpec, is_conda
from alight.errors import UsageError

LARGEST_FILE = 32 * 2**20
_INCLUDE = r"(?:-(?P<short>[rc])\s*|--(?P<long>requirement|constraint)[=\s]+)(?P<place>.+)"
_LINKS = r"(?:-f\s*|--find-links[=\s]+)(?P<place>.+)"
_LOCAL = (
    r"(?P<editable>-e\s*|--editable[=\s]+)?(?P<name>[\w.-]+(\[.*?\])?\s*@\s*)?"
    r"(?P<place>file:[^\[;]+|(?![-\w+]+://)(?:[.~/]|\w[\w.-]*/)[^\[;]*|[^-][^\[;:]*\.(?:whl|tar\.gz|zip))"
    r"(?P<rest>[\[;].*)?"
)
_PACKAGE_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class Wanted(Struct):
    """Fields with the names of the builder's Order mean the same."""

    lines: list[str] = []
    files: list[str] = []
    constraints: list[str] = []
    overrides: list[str] = []
    locked: list[str] = []
    paths: list[str] = []
    build_requires: list[str] = []
    editable: str = ""
    python: str = ""
    """The versions that the project says it runs on."""
    has_own_index: bool = False
    conda: dict[str, Any] | None = None
    variables: dict[str, str] = {}
    read: list[str] = []
    """Files whose change calls for another build."""
    local: list[str] = []
    """Files and folders that are installed or linked."""
    copied: list[str] = []
    """Those of them that are copied in, so that any edit calls for another build."""


def read_wanted(spec: EnvSpec) -> Wanted:
    root = Path(spec.project)
    wanted = Wanted(overrides=list(spec.overrides))
    wanted.read += [str(root / name) for name in ("pyproject.toml", "uv.toml", ".python-version")]
    source = Path(spec.source) if spec.source else None
    if source and is_conda(source):
        _read_conda(source, wanted, spec)
    elif source and source.name in ("uv.lock", "pyproject.toml"):
        _read_project(source.parent, wanted, locked=source.name == "uv.lock")
    elif source and source.name in _PACKAGE_FILES:
        wanted.files.append(str(source))
        _link_package(source.parent, wanted)
    elif source:
        _read_requirements(source, wanted.lines, wanted, root)
    if (root / "pyproject.toml").is_file():
        _read_project_facts(root, wanted)
    if (root / ".python-version").is_file():
        versions = _logical_lines(read_text(root / ".python-version"))
        wanted.python = next((x for x in versions if re.fullmatch(r"[\d.]+", x)), wanted.python)
    wanted.has_own_index |= (root / "uv.toml").is_file() and "index" in read_text(root / "uv.toml")
    return wanted


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is over 32 MB.", "Name the file that lists the packages.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.", "Correct the path.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text.", "Save it as UTF-8.")
    return text


def read_pyproject(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.", "Correct that line.") from None


def _logical_lines(text: str) -> list[str]:
    uncommented = re.sub(r"(?m)(^|[ \t])#.*", "", text.replace("\xa0", " "))
    lines = re.sub(r"\\[ \t]*\n", " ", uncommented).splitlines()
    return [line.strip() for line in lines if line.strip()]


def _read_requirements(path: Path, into: list[str], wanted: Wanted, root: Path) -> None:
    if str(path) not in wanted.read:
        wanted.read.append(str(path))
        _add_lines(_logical_lines(read_text(path)), path, into, wanted, root)


def _add_lines(lines: list[str], file: Path, into: list[str], wanted: Wanted, root: Path) -> None:
    def locate(place: str) -> Path:
        """pip counts some paths from the file and some from where it is run: usually the top."""
        place = place.strip().strip("'\"")
        place = local_path(place) if place.startswith("file://") else place.removeprefix("file:")
        choices = [
            Path(os.path.normpath(x / os.path.expanduser(place))) for x in (file.parent, root)
        ]
        there = [path for path in choices if path.exists()]
        packages = [x for x in there if any((x / name).is_file() for name in _PACKAGE_FILES)]
        return (packages or there or choices)[0]

    for line in lines:
        if (found := re.fullmatch(_INCLUDE, line)) and "://" not in line:
            is_constraint = (found["short"] or found["long"]).startswith("c")
            target = wanted.constraints if is_constraint else into
            _read_requirements(locate(found["place"]), target, wanted, root)
        elif (found := re.fullmatch(_LINKS, line)) and "://" not in line:
            wanted.local.append(str(locate(found["place"])))
            into.append(f"--find-links {locate(found['place']).as_uri()}")
        elif (found := re.fullmatch(_LOCAL, line)) and "${" not in line:
            path = locate(found["place"])
            if not path.exists():
                fix = "Give the package's name instead; `pip list --format=freeze` writes names."
                raise UsageError(f"{file} lists {path}, which does not exist.", fix)
            # The project's own code is never copied in: a job runs what was submitted.
            live = bool(found["editable"]) or path == root
            wanted.local.append(str(path))
            wanted.read += [str(path / name) for name in _PACKAGE_FILES if live]
            wanted.copied += [] if live else [str(path)]
            rest = (found["rest"] or "").replace(";", " ;", 1)
            # uv runs in the project, and cannot take a # in a path.
            place = "." if path == root else path.as_uri()
            into.append(f"{'-e ' if live else found['name'] or ''}{place}{rest}")
            if live and (path / "pyproject.toml").is_file():
                wanted.build_requires += _build_requires(read_pyproject(path / "pyproject.toml"))
        else:
            _check_requirement(line, file)
            into.append(line)


def _check_requirement(line: str, file: Path) -> None:
    from packaging.requirements import InvalidRequirement, Requirement

    if line.startswith("-") or "://" in line or "${" in line:
        return
    try:
        Requirement(line.partition(" --")[0])
    except InvalidRequirement:
        fix = "Write one package on each line, such as: numpy==2.1"
        raise UsageError(f"{file}: {line[:200]!r} is not a requirement.", fix) from None


def _build_requires(table: dict[str, Any]) -> list[str]:
    requires = table.get("build-system", {}).get("requires", [])
    return [*requires, *(["editables"] if "hatchling" in str(requires) else [])]


def _link_package(folder: Path, wanted: Wanted) -> None:
    wanted.editable = str(folder)
    wanted.local.append(str(folder))
    wanted.read += [str(folder / name) for name in _PACKAGE_FILES]


def _read_project_facts(root: Path, wanted: Wanted) -> None:
    table = read_pyproject(root / "pyproject.toml")
    wanted.python = table.get("project", {}).get("requires-python", "")
    wanted.has_own_index = any("index" in key for key in table.get("tool", {}).get("uv", {}))


def _read_project(folder: Path, wanted: Wanted, *, locked: bool) -> None:
    path = folder / "pyproject.toml"
    table = read_pyproject(path)
    project, tools = table.get("project", {}), table.get("tool", {})
    wanted.read.append(str(path))
    if "dependencies" in project.get("dynamic", ()) or "sources" in tools.get("uv", {}):
        wanted.files.append(str(path))
        listed = tools.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file")
        wanted.read += [
            str(folder / x) for x in ([listed] if isinstance(listed, str) else listed or [])
        ]
    else:
        dependencies = project.get("dependencies", [])
        if not (isinstance(dependencies, list) and all(isinstance(x, str) for x in dependencies)):
            raise UsageError(f"{path}: dependencies must be a list.", 'Write ["torch", "numpy"].')
        _add_lines([x.strip() for x in dependencies], path, wanted.lines, wanted, folder)
    if tools.get("uv", {}).get("package", "build-system" in table):
        _link_package(folder, wanted)
        wanted.build_requires += _build_requires(table)
    if (folder / "src").is_dir():
        wanted.paths.append(str(folder / "src"))
        wanted.local.append(str(folder / "src"))
    if locked:
        _read_lock(folder, table, wanted)


def _read_lock(folder: Path, table: dict[str, Any], wanted: Wanted) -> None:
    """Like `uv run`, this includes the default groups."""
    from alight.envs.uv import run_uv

    wanted.read.append(str(folder / "uv.lock"))
    export = ["export", "--frozen", "--no-hashes", "--no-emit-project", "--no-cache"]
    for line in _logical_lines(run_uv([*export, "--no-python-downloads"], cwd=folder)):
        if is_pin(line):
            wanted.locked.append(line)
        elif "://" in line and "file:" not in line:
            wanted.overrides.append(line)  # the exact commit
        else:
            _add_lines([line], folder / "uv.lock", [], wanted, folder)
    groups = table.get("dependency-groups", {})
    names = table.get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    pending = [name for name in groups if names == "all" or name in names]
    for name in pending:
        for item in groups.get(name, []):
            if isinstance(item, str):
                wanted.lines.append(item)
            elif item["include-group"] not in pending:
                pending.append(item["include-group"])


def _read_conda(path: Path, wanted: Wanted, spec: EnvSpec) -> None:
    """The pip section is ours to install, so that it keeps what conda provides."""
    import yaml

    wanted.read.append(str(path))
    try:
        table = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        fix = "Correct that line. YAML takes only plain spaces, not tabs."
        raise UsageError(f"{path} is not valid YAML: {error}", fix) from None
    listed = table.get("dependencies") if isinstance(table, dict) else None
    if not isinstance(listed, list):
        raise UsageError(f"{path} lists no dependencies.", "Add dependencies: with a list below.")
    packages = [item for item in listed if isinstance(item, str)]
    for item in listed:
        if isinstance(item, dict):
            lines = _logical_lines("\n".join(map(str, item.get("pip") or ())))
            _add_lines(lines, path, wanted.lines, wanted, Path(spec.project))
    if not any(re.match(r"(.*::)?python\b(?![-_])", package) for package in packages):
        packages.append(f"python={spec.python}" if spec.python else "python")
    wanted.conda = {
        "channels": table.get("channels") or ["conda-forge"],
        "dependencies": packages,
    }
    if isinstance(table.get("variables"), dict):
        wanted.variables = table["variables"]
