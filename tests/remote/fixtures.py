"""`laptop` is a user at home whose host `lab` is `login`, a login node of the test's own."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.remote.laptop import USER, Laptop, LoginNode
from tests.support import lab
from tests.support.workspace import install_tool


@contextlib.contextmanager
def tool_for_laptops():
    """This checkout's alight, outside the cluster's folders."""
    with tempfile.TemporaryDirectory(prefix="laptop-tool-") as top:
        Path(top).chmod(0o755)
        commands = install_tool(Path(top, "tool"))
        (cache := commands.parent / "uv-cache").mkdir()
        shutil.chown(cache, USER, USER)
        yield commands


@pytest.fixture(scope="session")
def laptop_tool(lab_folder):
    with tool_for_laptops() as commands:
        yield commands


@pytest.fixture(scope="session")
def installed(lab_folder):
    (folder := lab_folder / "installed").mkdir(exist_ok=True)
    shutil.chown(folder, lab.USER, lab.USER)
    return folder


@pytest.fixture
def connect(cluster, laptop_tool, installed):
    """Makes a login node with the given options, and a laptop for it."""
    with contextlib.ExitStack() as made:

        def make(**options):
            node = LoginNode(cluster, **{"installed": installed} | options)
            made.callback(node.close)
            laptop = made.enter_context(contextlib.closing(Laptop(laptop_tool, node.port)))
            return laptop, node

        yield make


@pytest.fixture
def pair(connect):
    return connect()


@pytest.fixture
def laptop(pair):
    return pair[0]


@pytest.fixture
def login(pair):
    return pair[1]
