"""Bases that take long to get: a registry's image, another architecture, an old Python, torch."""

import gzip
import hashlib
import http.server
import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from alight.envs.environment import EnvSpec
from alight.envs.provide import provide
from tests.envs.support import IMAGE, add_wheel, inside, lock, needs_apptainer, stock
from tests.support.stacks import TORCH, stack

pytestmark = pytest.mark.heavy


def registry_files(archive):
    """The paths that an OCI registry would serve for an image of one layer."""

    def name(content):
        return f"sha256:{hashlib.sha256(content).hexdigest()}"

    def described(kind, content):
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": name(content), "size": len(content)}

    layer = gzip.compress(archive, 1)
    rootfs = {"type": "layers", "diff_ids": [name(archive)]}
    about = {"architecture": "amd64", "os": "linux", "config": {}, "rootfs": rootfs}
    config = json.dumps(about).encode()
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": described("config.v1+json", config),
        "layers": [described("layer.v1.tar+gzip", layer)],
    }
    listing = json.dumps(manifest).encode()
    return {"": b"{}", "1": listing} | {name(x): x for x in (listing, config, layer)}


@needs_apptainer
def test_an_image_from_a_registry(cluster):
    stock(cluster, "alpha")
    cluster.run("apptainer", "-s", "build", "--sandbox", cluster.top / "root", IMAGE)
    tar = [
        "tar",
        "-cC",
        cluster.top / "root",
        "--exclude=./singularity",
        "--exclude=./.?*",
        "--exclude=./environment",
        ".",
    ]
    files = registry_files(subprocess.check_output(tar))

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files[self.path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.send_header(
                "Docker-Content-Digest", f"sha256:{hashlib.sha256(content).hexdigest()}"
            )
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cluster.write("alight.toml", f'image = "docker://127.0.0.1:{server.server_port}/box:1"')
        cluster.alight("env", "build", env={"APPTAINER_NOHTTPS": "true"})
        server.shutdown()
    run = cluster.finish("-c", "1", "sh", "-c", "cat /etc/alight-image; alpha-tool")
    assert "test image" in run["log"] and "alpha 1.0" in run["log"]


def test_another_architectures_packages_and_uv_are_fetched_beforehand(tmp_path):
    (tmp_path / "requirements.txt").write_text("pyyaml\ntimeout-decorator\n")
    source, store = str(tmp_path / "requirements.txt"), str(tmp_path / "store")
    spec = EnvSpec(
        project=str(tmp_path), store=store, source=source, arch="aarch64", build_in_job=True
    )
    orders = Path(provide(spec).build_command[1]).parent
    assert any(orders.glob("wheels/*yaml*aarch64*.whl")) and any(orders.glob("wheels/timeout*"))
    assert (orders / "uv").read_bytes()[18] == 183  # ELF's number for AArch64


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_the_builder_runs_on_the_oldest_python(local):
    stock(local, "alpha")
    local.write("alight.toml", 'python = "3.8"')
    assert inside(local, "python", "-V").startswith("Python 3.8.")
    assert inside(local, "alpha-tool", "beta") == "alpha 1.0 1.0"


def test_a_module_with_real_torch_in_a_venv(cluster):
    add_wheel(stock(cluster, "trainer"), "trainer", requires=["torch", "sympy", "beta"])
    cluster.write("../modules/pytorch/2", f"#%Module\nprepend-path PATH {stack(*TORCH)}/bin\n")
    cluster.write("alight.toml", f'modules = ["{cluster.top}/modules", "pytorch"]')
    assert [x for x in lock(cluster).splitlines() if x[0] != "#"] == ["beta==1.0", "trainer==1.0"]
    cluster.write("train.py", "import torch, trainer; print('sum', torch.ones(2).sum())")
    run = cluster.finish("-c", "1", "torchrun", "--nproc-per-node=1", "train.py")
    assert "sum tensor(2.)" in run["log"]
