"""Turn a chosen environment into one that a job can enter."""

from functools import partial

from msgspec.structs import replace

from alight.envs.environment import Environment, EnvSpec
from alight.envs.existing import site_packages
from alight.envs.gpus import check_torch
from alight.envs.imports import check_imports, is_in
from alight.envs.scripts import assemble


def preview(spec: EnvSpec) -> Environment:
    """What a dry run shows. Nothing is built."""
    return assemble(spec, f"{spec.existing}, as it is")


def provide(spec: EnvSpec, imports: frozenset[str] = frozenset()) -> Environment:
    """The environment, built if need be. Its findings say which of `imports` it lacks."""
    environment = preview(spec)
    packages = site_packages(spec.existing or "")
    version_py = packages and packages / "torch/version.py"
    torch = version_py.read_text() if spec.vendor and version_py and version_py.is_file() else ""
    findings = check_torch(spec, torch, used="torch" in imports) + check_imports(
        spec, imports, partial(is_in, packages or ""), partial(local_command, environment)
    )
    return replace(environment, findings=findings)


def local_command(environment: Environment, argv: list[str]) -> list[str]:
    """A command line that runs `argv` inside the environment on this machine, outside any job."""
    return ["bash", "-c", environment.local, "alight", *argv]
