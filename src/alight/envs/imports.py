"""Check a script's imports against its environment, and refuse only what is certainly missing."""

import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from alight.envs.environment import EnvSpec
from alight.errors import Finding

# Imports whose package on PyPI has another name.
_PACKAGES = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "git": "GitPython",
    "hydra": "hydra-core",
    "mammoth": "mammoth-nlp",
    "open_clip": "open_clip_torch",
    "PIL": "pillow",
    "pkg_resources": "setuptools<81",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "whisper": "openai-whisper",
    "yaml": "pyyaml",
}
_ASK = (
    "import importlib.util, sys; "
    "print('missing:', *(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))"
)


def is_in(folder: Path | str, name: str) -> bool:
    return os.path.isdir(f"{folder}/{name}") or os.path.isfile(f"{folder}/{name}.py")


def check_imports(
    spec: EnvSpec,
    imports: Collection[str],
    provides: Callable[[str], bool],
    inside: Callable[[list[str]], list[str]],
) -> tuple[Finding, ...]:
    """`provides` is a quick test that may miss; the environment's Python has the last word."""
    search_path = [folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
    doubtful = sorted(
        name
        for name in {name.partition(".")[0] for name in imports} - sys.stdlib_module_names
        if not provides(name) and not any(is_in(folder, name) for folder in search_path)
    )
    if not doubtful or spec.arch:
        return ()
    import subprocess

    asked = inside(["python", "-c", _ASK, *doubtful])
    answer = subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True, cwd=spec.project)
    missing = os.fsdecode(answer.stdout).rpartition("missing:")[2].split()
    if answer.returncode or not missing:
        return ()
    nearby = _names_in_project(Path(spec.project))
    return tuple(_missing(spec, name, name in nearby) for name in missing)


def _names_in_project(root: Path) -> set[str]:
    """What a script could reach by changing sys.path. Environments and deep data are skipped."""
    names: set[str] = set()
    for visited, (folder, folders, files) in enumerate(os.walk(root)):
        if "pyvenv.cfg" in files or "conda-meta" in folders or visited > 2000:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name.isidentifier() or "-" in name]
        modules = {name.partition(".")[0] for name in files if name.endswith((".py", ".so"))}
        names |= modules | ({os.path.basename(folder)} if modules and visited else set())
    return names


def _missing(spec: EnvSpec, name: str, in_project: bool) -> Finding:
    package = _PACKAGES.get(name, name.replace("_", "-"))
    message = f"The code imports {name}, which the environment does not have."
    if in_project:
        fix = f"The project has a {name}: the import works only if the code puts it on sys.path."
        return Finding("missing-import", "warning", message, fix)
    if spec.existing:
        fix = f"Install {package} in {spec.existing}, or list the packages in requirements.txt."
    elif spec.source and spec.source.endswith("uv.lock"):
        fix = f"Run: uv add {package}"
    else:
        fix = f"Add {package} to {spec.source or 'requirements.txt'}."
    return Finding("missing-import", "error", message, fix)
