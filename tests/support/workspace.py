"""A user with a project folder and an `alight` command, on the lab or on this machine."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from tests.support import lab
from tests.support.stacks import stack, tool_stack

# How this machine reaches package indexes and the Hub.
NETWORK = ("PIP_", "UV_", "HF_HUB_", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_", "CONDA_SSL")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Workspace:
    """`folder` is the project. ALIGHT_HOME, the store and the Hub cache are private and empty.

    With no dependency file in the project, the job uses the active environment: a bare venv.
    """

    def __init__(self, top, *, tool=None):
        self.top, self.on_lab = top, tool is not None
        self.folder, self.home, self.store = top / "project", top / "home", top / "store"
        self.variables = {
            **{name: value for name, value in os.environ.items() if name.startswith(NETWORK)},
            "ALIGHT_HOME": self.home,
            "ALIGHT_STORE": self.store,
            "XDG_CONFIG_HOME": top / "config",
            "HF_HOME": top / "hub",
            "VIRTUAL_ENV": stack(),
            "PATH": f"{tool or Path(sys.executable).parent}:{stack()}/bin:{SYSTEM_PATH}",
        }
        if not self.on_lab:
            self.variables |= {"ALIGHT_SITE": "local", "HOME": Path.home(), "LANG": "C.UTF-8"}
        self.make_folder(self.folder)

    def make_folder(self, folder):
        if not folder.exists():
            self.make_folder(folder.parent)
            folder.mkdir()
            self._hand_over(folder)
        return folder

    def write(self, name, content, *, mode=0o644):
        """Create a file in the project. Text is dedented."""
        path = self.folder / name
        self.make_folder(path.parent)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        path.chmod(mode)
        self._hand_over(path)
        return path

    def _hand_over(self, path):
        if self.on_lab:
            shutil.chown(path, lab.USER, lab.USER)

    def argv(self, *words, env=None):
        """The command line that runs `words` as this user."""
        merged = self.variables | (env or {})
        settings = [f"{name}={value}" for name, value in merged.items() if value is not None]
        enter = [lab.SLURM_LAB, "run"] if self.on_lab else ["env", "-i"]
        return [*enter, *settings, *map(os.fspath, words)]

    def start(self, *words, env=None, cwd=None, **options):
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        defaults |= {"encoding": "utf-8", "errors": "surrogateescape"}
        argv = self.argv(*words, env=env)
        return subprocess.Popen(argv, cwd=cwd or self.folder, **(defaults | options))

    def run(self, *words, status=0, timeout=600, **options):
        """Run any command to its end. `status=None` accepts any exit status."""
        with self.start(*words, **options) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def alight(self, *words, **options):
        return self.run("alight", *words, **options)

    def json(self, command, *words, **options):
        """`json("run", "x.py")` is what `alight run --json x.py` prints."""
        done = self.alight(*command.split(), "--json", *words, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def finish(self, *words, state="completed", **options):
        """`alight run` to the end. Returns its JSON, with the log added as "log"."""
        run = self.json("run", "--wait", *words, status=None, **options)
        log = self.alight("logs", run["id"]).stdout if run.get("id") else ""
        assert state in (None, run.get("state")), f"{run}\n{log}"
        return run | {"log": log}

    def close(self):
        """End what the test left running."""
        if self.on_lab:
            queue = lab.slurm_lab("admin", "squeue", "-h", "-o", "%F %o", check=False)
            if ours := {line.split()[0] for line in queue.split("\n") if str(self.top) in line}:
                lab.slurm_lab("admin", "scancel", *ours, check=False)
        elif any(self.home.glob("runs/*")):
            for run in self.json("status", "--all")["runs"]:
                if run["state"] in ("pending", "running"):
                    self.alight("cancel", run["id"], status=None)


def install_tool(folder):
    """Copy this checkout's alight to where the lab user can run it. Returns its bin folder."""
    python = tool_stack() / "bin/python"
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (dependencies,) = tool_stack().glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(str(dependencies))
    shutil.copytree(lab.REPOSITORY / "src/alight", packages / "alight")
    for metadata in Path(sys.prefix).glob("lib/*/site-packages/alight-*.dist-info"):
        shutil.copytree(metadata, packages / metadata.name)
    subprocess.run([python, "-m", "compileall", "-qq", packages / "alight"])
    commands = folder / "commands"
    commands.mkdir()
    (folder / "bin/uv").symlink_to(tool_stack() / "bin/uv")
    (commands / "alight").write_text(
        f"#!{folder}/bin/python\nfrom alight.cli.main import main\nmain()"
    )
    (commands / "alight").chmod(0o755)
    return commands


def until(condition, timeout=180):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.25)
    return value
