"""What knowing the cluster costs, against the one query that any tool must make."""

import os
from pathlib import Path

from bench.measure import lab_workspace, medians, report
from tests.support.shape import phantom_nodes, reshaped

# Prints the seconds that a step takes inside one process, imports of alight's own included.
STEP = """
import subprocess, sys, time
import msgspec, alight.project.settings, alight.shell, alight.store, alight.slurm.command
start = time.perf_counter()
if sys.argv[1] == "scontrol":
    subprocess.run(["scontrol", "--oneliner", "show", "node"], stdout=subprocess.PIPE, check=True)
else:
    from alight.planning.fit import fit
    from alight.sites import load
    if sys.argv[1] == "cold":
        load.forget()
    site = load.load_site(load.site_name(None))
    fit(alight.project.settings.Settings(gpus=8), site, "per-device")
print(time.perf_counter() - start)
"""


def measure(workspace, size):
    python = Path(workspace.variables["PATH"].split(os.pathsep)[0]).parent / "bin/python"

    def step(name):
        return lambda: float(workspace.run(python, "-c", STEP, name).stdout)

    cold, warm, query = medians(step("cold"), step("warm"), step("scontrol"))
    print(f"{size}: first discovery and fit {cold:.3f} s")
    report(f"{size}: cached facts and fit, over one scontrol call", warm, query, at_most=0.5)


def main():
    with lab_workspace() as workspace:
        for racks, partitions in ((3, 5), (30, 5), (30, 100)):
            lines = [f"PartitionName=p{number} Nodes=ALL" for number in range(partitions)]
            with reshaped(workspace, "\n".join([*phantom_nodes(racks), *lines])):
                measure(workspace, f"{racks * 100:,} nodes, {partitions} partitions")


if __name__ == "__main__":
    main()
