"""Runs on the lab: plans random requests, and asks Slurm about each plan and each refusal."""

import json
import random
import subprocess

from alight.errors import Refusal
from alight.planning.fit import fit_as_known
from alight.project.settings import Settings
from alight.sites.load import load_site, site_name
from alight.units import GIB, HOUR

site = load_site(site_name(None))
pick = random.Random(1).choice
verdicts = []
for _ in range(150):
    request = Settings(
        partition=pick(["all", "all", "cpu"]),
        nodes=pick([1, 1, 1, 2, 4]),
        gpus_per_node=pick([0, 0, 1, 2, 4, 5]),
        gpu_type=pick(["a100", "a100", "v100"]),
        ranks_per_node=pick([1, 1, 2]),
        cpus_per_task=pick([None, None, 2, 8, 14, 40]),
        mem=pick([None, None, GIB, 50 * GIB, 60 * GIB, 190 * GIB]),
        time=pick([HOUR, HOUR, HOUR, 30 * HOUR]),
        constraint=pick([None, None, None, "ib"]),
    )
    try:
        plan = fit_as_known(request, site, "per-device")
        options = {each.option: each.value for each in plan.directives}
    except Refusal:
        plan = None
        options = {
            "partition": request.partition,
            "nodes": request.nodes,
            "ntasks-per-node": request.ranks_per_node,
            "gres": request.gpus_per_node and f"gpu:{request.gpu_type}:{request.gpus_per_node}",
            "cpus-per-task": request.cpus_per_task,
            "mem": f"{(request.mem or GIB) // GIB}G",
            "time": request.time // 60,
            "constraint": request.constraint,
        }
    words = [f"--{option}={value}" for option, value in options.items() if value]
    asked = subprocess.run(["sbatch", "--test-only", *words, "--wrap=true"], capture_output=True)
    verdicts.append({"words": words, "planned": bool(plan), "accepted": not asked.returncode})
print(json.dumps(verdicts))
