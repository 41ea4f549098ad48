import os
import sys

import pytest

from alight.cli.command_line import CommandLine
from alight.cli.forward import forward
from alight.errors import UsageError
from alight.project.layers import Project
from alight.remote.memory import Ticket, place_on, remember
from alight.remote.route import choose_place
from alight.remote.wire import Submitted


@pytest.mark.parametrize(
    ("typed", "hosts", "rest"),
    [
        ("--host lab status", ["lab"], "status"),
        ("status --json --host=lab 12", ["lab"], "status --json 12"),
        ("run -N 2 --host lab x.py", ["lab"], "run -N 2 x.py"),
        ("run -yN 2 --wait --host lab x.py", ["lab"], "run -yN 2 --wait x.py"),
        ("run -N2 x.py --host 0.0.0.0", [], "run -N2 x.py --host 0.0.0.0"),
        ("run --wait serve.py --host 0.0.0.0", [], "run --wait serve.py --host 0.0.0.0"),
        ("run --host lab serve.py --host ::", ["lab"], "run serve.py --host ::"),
        ("run -m server --host 0.0.0.0", [], "run -m server --host 0.0.0.0"),
        ("run -- --host x", [], "run -- --host x"),
        ("env --host lab exec x --host y", ["lab"], "env exec x --host y"),
        ("env exec --host lab x --send y", ["lab"], "env exec x --send y"),
        ("check job.sh --host lab", ["lab"], "check job.sh"),
    ],
)
def test_host_is_found_anywhere_but_in_the_users_command(typed, hosts, rest):
    line = CommandLine(typed.split())
    assert (line.own["--host"], line.rest) == (hosts, rest.split())


@pytest.mark.parametrize(
    "typed", ["status --host", "status --host -oProxyCommand=x", "run --send x y"]
)
def test_wrong_usage(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["alight"])
    with pytest.raises(UsageError):
        forward(typed.split())


@pytest.mark.parametrize("typed", ["run --host local x.py", "run --site local x.py", "new ddp"])
def test_ways_to_stay_here_despite_a_default_host(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["alight"])
    (tmp_path / "alight.toml").write_text('host = "lab"')
    assert forward(typed.split()) is None
    assert "--host" not in sys.argv


def test_a_default_host_gets_no_stray_folder_for_a_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["alight"])
    monkeypatch.setenv("ALIGHT_HOST", "lab")
    monkeypatch.setattr("alight.cli.on_host.run_on_host", lambda *_: 0)
    (tmp_path / "job.sh").touch()
    assert forward(["check", "job.sh"]) is None
    (tmp_path / "train.py").touch()
    assert forward(["check", "job.sh"]) == 0


def test_follow_ups_go_where_the_run_is(tmp_path):
    ours, other = (Project(tmp_path / name, tmp_path / name) for name in ("a/x", "b/x"))
    for project, host, run in [
        (ours, "one", Submitted("270101-000000-aaaaaa", "7", b"train")),
        (ours, "two", Submitted("270101-000001-bbbbbb", "7", b"tune")),
        (other, "three", Submitted("270101-000002-cccccc", "9", b"train")),
    ]:
        remember(place_on(host, project.root, None), run)

    def host_of(run, asked=None):
        return choose_place(ours, None, asked=asked, default="usual", about_run=True, run=run).host

    words = (None, "train", "aaaaaa", "9_3", "unheard-of")
    assert [host_of(word) for word in words] == ["two", "one", "one", "three", "usual"]
    assert host_of("7", asked="one") == "one"
    with pytest.raises(UsageError, match="on one and on two"):
        host_of("7")
    assert place_on("one", ours.root, None).folder != place_on("one", other.root, None).folder


def test_a_key_passes_only_from_a_dead_command_to_one_just_like_it():
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writing, Ticket("run x.py").key.encode())
        os._exit(0)
    os.waitpid(child, 0)
    orphan = os.read(reading, 100).decode()
    assert Ticket("run y.py").key != orphan
    assert Ticket("run x.py").key == orphan
    assert Ticket("run x.py").key != orphan
