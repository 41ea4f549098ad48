"""The guard in a job's Python, inside a network namespace from which no packet can leave."""

import subprocess
import sys
import textwrap

import pytest

from alight.node.reach import is_outside
from alight.runs.bundle import node_archive
from tests.support.stacks import ML, stack

# The name server never answers, 203.0.113.0/24 and 2001:db8::/32 swallow packets, and the rest
# has no route. Without the guard, a look-up takes minutes.
NETWORK = """
ip link set lo up
ip address add 192.0.2.1/32 dev lo
ip route add 203.0.113.0/24 dev lo
ip -6 route add 2001:db8::/32 dev lo || true
printf 'nameserver 203.0.113.53\\noptions timeout:30 attempts:5\\n' >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
mount --bind hosts /etc/hosts
exec "$@"
"""
HOSTS = """
127.0.0.1 localhost
192.0.2.1 open.invalid proxy.invalid both.invalid
2001:db8::1 both.invalid
203.0.113.7 dropped.invalid node7
198.51.100.7 unrouted.invalid
"""
PRELUDE = """
import http.server, os, socket, subprocess, threading, urllib.request
class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
        self.wfile.write(b"hello " + self.path.encode())
    def log_message(*_): pass
server = http.server.HTTPServer(("", 80), Hello, bind_and_activate=False)
server.socket.bind(("", 80)); server.server_activate()
threading.Thread(target=server.serve_forever, daemon=True).start()
get = lambda url: urllib.request.urlopen(url).read().decode()
"""


@pytest.fixture
def job(tmp_path):
    if subprocess.run(["unshare", "-rnm", "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs network namespaces")
    (tmp_path / "node.zip").write_bytes(node_archive())
    (tmp_path / "hosts").write_text(HOSTS)

    def job(source, venv=sys.prefix, **variables):
        environ = {"PATH": "/usr/sbin:/usr/bin:/bin", "HOME": tmp_path, "ALIGHT_GUARD": "1"}
        environ |= {"PYTHONPATH": tmp_path / "node.zip", **variables}
        python = [f"{venv}/bin/python", "-c", PRELUDE + textwrap.dedent(source)]
        command = ["unshare", "-rnm", "sh", "-ec", NETWORK, "sh", *python]
        return subprocess.run(
            command, cwd=tmp_path, env=environ, capture_output=True, text=True, timeout=100
        )

    return job


@pytest.mark.parametrize(
    "host", ["silent.invalid", "dropped.invalid", "unrouted.invalid", "203.0.113.9"]
)
def test_a_host_out_of_reach_is_named_with_the_fix(job, host):
    done = job(f"get('http://{host}/')")
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert last.startswith("alight: no network") and f" {host} " in last and "alight fetch" in last


def test_it_is_an_ordinary_error_that_retries_and_asyncio_get_too(job):
    done = job("""
        import asyncio
        for attempt in range(100):
            try:
                asyncio.run(asyncio.open_connection("dropped.invalid", 443))
            except OSError as error:
                print(error)
    """)
    assert done.returncode == 0 and done.stdout.count("to dropped.invalid (no answer)") == 100


def test_hosts_that_answer_work_as_ever(job):
    done = job("""
        print(get("http://localhost/a"), get("http://open.invalid/b"), get("http://192.0.2.1/c"))
        print(socket.create_connection(("both.invalid", 80), 77).gettimeout())
        try:
            socket.create_connection(("open.invalid", 81))
        except ConnectionRefusedError:
            print("refused")
    """)
    assert (done.stdout, done.stderr) == ("hello /a hello /b hello /c\n77.0\nrefused\n", "")


def test_a_slow_node_of_the_cluster_gets_all_the_time_it_asks_for(job):
    done = job("""
        threading.Timer(2.5, os.system, ["ip address add 203.0.113.7/32 dev lo"]).start()
        print(get("http://node7/late"))
    """)
    assert done.stdout == "hello /late\n"


def test_a_proxy_carries_everything(job):
    done = job(
        """
        from alight_node import fetchers
        fetchers.wrap(os.path.abspath("bin"))
        print(get("http://silent.invalid/a"), flush=True)
        os.system("curl -s http://silent.invalid/b")
        del os.environ["http_proxy"]
        os.system("curl -sx proxy.invalid:80 http://silent.invalid/c")
        open(".curlrc", "w").write("proxy = proxy.invalid:80")
        os.system("curl -s http://silent.invalid/d")
        """,
        http_proxy="http://proxy.invalid:80",
    )
    assert done.stdout.split("hello http://silent.invalid/") == ["", "a\n", "b", "c", "d"]


def test_curl_wget_and_git(job):
    done = job("""
        from alight_node import fetchers
        fetchers.wrap(os.path.abspath("it's here"))
        doomed = ["curl -fsSL", "wget -q", "git clone -q"]
        for each in [subprocess.Popen(f"{x} http://dropped.invalid/x", shell=True) for x in doomed]:
            print(each.wait(), flush=True)
        os.system("curl -s -e http://unrouted.invalid/ http://open.invalid/a")
        os.system("wget -qO- localhost/b")
        print(os.system("git init -q r && git -C r remote add origin http://dropped.invalid/r"))
    """)
    assert done.stdout == "7\n7\n7\nhello /ahello /b0\n"
    assert done.stderr.count("to dropped.invalid (no answer)") == 3


def test_the_hub_client_turns_to_its_cache_and_names_what_is_missing(job, tmp_path):
    repository = tmp_path / "hub/models--org--cached"
    for name, text in {"refs/main": "a" * 40, f"snapshots/{'a' * 40}/config.json": "{}"}.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(text)
    done = job(
        """
        from huggingface_hub import hf_hub_download
        print(open(hf_hub_download("org/cached", "config.json")).read())
        hf_hub_download("org/" + "other", "config.json")
        """,
        HF_HOME=tmp_path,
        HF_ENDPOINT="https://dropped.invalid",
    )
    assert done.stdout == "{}\n" and "Retrying" not in done.stderr
    assert "Run `alight fetch org/other`" in done.stderr.splitlines()[-1]


def test_nltk_and_datasets(job, tmp_path):
    (tmp_path / "nltk_data/corpora").mkdir(parents=True)
    (tmp_path / "nltk_data/corpora/brown.zip").touch()
    done = job(
        """
        import datasets, nltk
        print(nltk.download("brown", raise_on_error=True))
        datasets.load_dataset("org/" + "texts")
        """,
        stack(*ML),
        HF_ENDPOINT="https://dropped.invalid",
    )
    assert done.stdout == "True\n"
    assert "Run `alight fetch dataset:org/texts`" in done.stderr.splitlines()[-1]


def test_wandb_goes_offline_and_leaves_a_note_for_sync(job, tmp_path):
    (tmp_path / "settings").write_text("[default]\nbase_url = https://dropped.invalid\n")
    done = job(
        """
        import wandb
        wandb.login()
        with wandb.init(project="p", mode="online") as run:
            run.log({"loss": 1})
        """,
        stack("wandb"),
        WANDB_CONFIG_DIR=tmp_path,
        WANDB_ERROR_REPORTING="false",
        ALIGHT_RUN_FOLDER=tmp_path / "run",
    )
    assert done.returncode == 0, done.stderr
    (note,) = (tmp_path / "run/wandb").iterdir()
    assert [note.resolve()] == list(tmp_path.glob("wandb/offline-run-*"))


def test_a_job_without_network_calls_loads_nothing_for_the_guard(tmp_path):
    (tmp_path / "node.zip").write_bytes(node_archive())
    source = "import sys; print(sorted({'socket', 'alight_node.reach'} & set(sys.modules)))"
    environ = {"PYTHONPATH": tmp_path / "node.zip", "ALIGHT_GUARD": "1"}
    assert subprocess.check_output([sys.executable, "-c", source], env=environ) == b"[]\n"


@pytest.mark.parametrize(
    ("host", "outside"),
    [
        *(
            (h, True)
            for h in ("hub.invalid", "HUB.invalid.", "192.0.2.1", "172.32.0.1", "2001:db8::1")
        ),
        *(
            (h, False)
            for h in ("node1", "", "0.0.0.0", "10.1.2.3", "172.31.0.1", "100.64.0.1", "::1")
        ),
        *(
            (h, False)
            for h in ("fd00::1", "db.internal", "first.invalid", "gate.invalid", "a.site.invalid")
        ),
    ],
)
def test_what_counts_as_outside(monkeypatch, host, outside):
    monkeypatch.setenv("MASTER_ADDR", "first.invalid")
    monkeypatch.setenv("https_proxy", "user:word@gate.invalid:3128")
    monkeypatch.setenv("no_proxy", "*,.site.invalid")
    assert is_outside(host) == outside
