"""The lab's hosts under a second controller, shaped as a test needs."""

import contextlib
import os
import subprocess
import textwrap

from tests.support import lab

ACCOUNTING = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=ctl
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=associations,limits,qos
"""


def unique(stem):
    """Accounts and QoS are shared by all shapes, and by tests that run side by side."""
    return f"{stem}{os.urandom(3).hex()}"


def sacctmgr(words):
    return lab.admin("sacctmgr", "--immediate", *words.split())


def phantom_nodes(racks):
    """Lines for racks of 100 nodes that never come up. Every third rack has GPUs."""
    return [
        f"NodeName=r{rack}n[001-100] NodeAddr={','.join(['127.0.0.1'] * 100)} State=DOWN CPUs=64"
        f" RealMemory={512000 + rack} Features=rack{rack}" + " Gres=gpu:mi300a:4" * (rack % 3 == 0)
        for rack in range(racks)
    ]


@contextlib.contextmanager
def reshaped(workspace, lines, *, accounts=None):
    """Point `workspace` at a cluster that these slurm.conf lines describe.

    Accounting is off unless `accounts` is given: a function that gets the cluster's name and adds
    its associations. Yields a function that runs a command there as root.
    """
    name = unique("shape")
    with contextlib.ExitStack() as undo:
        if accounts:
            sacctmgr(f"add cluster {name}")
            undo.callback(
                lab.slurm_lab, "admin", "sacctmgr", "-i", "delete", "cluster", name, check=False
            )
            accounts(name)
        undo.callback(lab.slurm_lab, "restore", name)
        config = (ACCOUNTING if accounts else "") + textwrap.dedent(lines)
        started = subprocess.run(
            [lab.SLURM_LAB, "reshape", name], input=config, capture_output=True, text=True
        )
        assert started.returncode == 0, started.stderr
        workspace.variables["SLURM_CONF"] = conf = started.stdout.strip()
        undo.callback(workspace.variables.pop, "SLURM_CONF")
        yield lambda *words: lab.admin(f"SLURM_CONF={conf}", *words)
