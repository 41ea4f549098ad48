"""uv, for alight's own use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from alight.envs.builder.installer import call_uv
from alight.envs.builder.order import BuildError
from alight.envs.builder.pip_config import read_options
from alight.errors import AlightError


@contextmanager
def build_errors() -> Iterator[None]:
    try:
        yield
    except BuildError as error:
        raise AlightError(*error.args) from None


def run_uv(words: Sequence[object], cwd: Path | None = None) -> str:
    """Run uv with the indexes, links and certificates that pip is configured with."""
    with build_errors():
        return call_uv(find_uv_bin(), words, read_options(), cwd=str(cwd) if cwd else None)
