import pytest

from tests.assets.servers import Server


@pytest.fixture
def server():
    server = Server()
    yield server
    server.stop()
