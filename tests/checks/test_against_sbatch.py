"""`check` and the real sbatch must agree on which headers are rejected."""

import math
import re
import subprocess

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from alight.checks.lint import check_script, repair
from alight.slurm.options import SBATCH

# Every request here fits the lab, so that a rejection is always for the header's own sake.
VALUES = {
    "time": "5|1:30|0:10:00|0-1|0-0:30:00|1-|00:90:00|0|1h|1:2:3:4|1:|:30|1::2|1.5|1:00-2|",
    "mem": "100|1G|1gb|500M|2048K|0|1GiB|1.5G|G|1 G|1B|-1|",
    "mem-per-cpu": "100|500MB|1Gb|x",
    "nodes": "1|2|1-2|2-1|two|1.0|",
    "ntasks": "1|2|4|+2|0|-1|2x|",
    "ntasks-per-node": "1|2|0|one",
    "cpus-per-task": "1|2|02|0|1.5|$N",
    "job-name": 'a|a b|\'a b\'|"a b"|it\'s|a#b|"a#b"|é|$USER|=',
    "output": "%j.out|a b.out|'a b.out'|~/x|$HOME/x|",
    "array": "0-3|1,3,5|0-7:2%2|1-3%|[1-3]|3-1|1..3|1-|1:3|a|1-3:0|{1..3}|1, 2",
    "mail-type": "END|begin,fail|ALL,x|ENDED|END, FAIL|",
    "signal": "USR1@60|B:SIGUSR1@60|10|term@5|USR1:60|USR3|USR1@1m|USR1@70000",
    "dependency": "singleton|afterany:1|afterany|afterany:|afterany:x|before:1",
    "hint": "nomultithread|compute_bound|fast",
    "open-mode": "append|truncate|overwrite",
    "begin": "now|now+1hour|now+60|16:00|tomorrow|now+1h|soon",
    "distribution": "block|cyclic:block|spread",
    "comment": "x|'#'|\"x",
    "gres": "gpu|gpu:1|gpu:2|gpu:a100:2|gpu:a100|gpu=1|gpus:1|GPU:1|2|gpu:|gpu:1:a100|gpu:1.5|",
    "gpus": "1|2|4|a100:2|1.5|gpu:1|-1",
    "gpus-per-task": "1|2|x:",
    "cpus-per-gpu": "1|0",
    "mem-per-gpu": "1G|1Gi",
}
SWITCHES = "--no-requeue|--exclusive|--exclusive=user|--exclusive user|--exclusive=yes|--no-requeue=1|-vO|-z|--|-|:|word|--cpu-bind=none|--memory=1G"  # noqa: E501
LETTERS = {name: letter for letter, name in SBATCH.shorts.items()}


@st.composite
def directive(draw, name, *, plain):
    values = VALUES[name].split("|")
    if plain:
        return f"--{name}={draw(st.sampled_from(values[:2]))}"
    cut = draw(st.integers(1, len(name) - 1))
    slips = [name[:cut], name[:cut] + name[cut + 1 :], name.replace("-", "_"), name.title()]
    dashes = draw(st.sampled_from(["--"] * 8 + ["–", ""]))
    spellings = [dashes + name] * 8 + [dashes + slip for slip in slips]
    sign = draw(st.sampled_from(["="] * 6 + [" ", " ", "\t", " = ", "= ", "\xa0"]))
    if name in LETTERS and draw(st.integers(0, 3)) == 0:
        spellings, sign = [f"-{LETTERS[name]}"], draw(st.sampled_from([" ", " ", "", "="]))
    return draw(st.sampled_from(spellings)) + sign + draw(st.sampled_from(values))


@st.composite
def scripts(draw):
    """Mostly sound, with one odd directive: a header that is all faults proves little."""
    names = draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=5, unique=True))
    lines = [draw(directive(name, plain=True)) for name in names[1:]]
    odd = directive(names[0], plain=False)
    lines.append(draw(st.one_of(odd, odd, odd, odd, st.sampled_from(SWITCHES.split("|")))))
    return finish(draw, lines)


@st.composite
def layouts(draw):
    counts = {"nodes": "12", "ntasks": "124", "ntasks-per-node": "12", "gpus": "124"}
    counts |= {"gpus-per-task": "12", draw(st.sampled_from(["gpus-per-node", "gres"])): "124"}
    names = draw(st.lists(st.sampled_from(list(counts)), min_size=2, max_size=4, unique=True))
    sizes = [draw(st.sampled_from(counts[name])) for name in names]
    assume(math.prod(int(s) for n, s in zip(names, sizes, strict=True) if "task" in n) <= 4)
    lines = [f"--{n}={'gpu:' * (n == 'gres')}{s}" for n, s in zip(names, sizes, strict=True)]
    return finish(draw, lines)


def finish(draw, lines):
    tails = st.sampled_from(["\n"] * 9 + ["  # it's a note\n", " \n\n# note\n"])
    header = "".join(f"#SBATCH {line}{draw(tails)}" for line in lines)
    return draw(st.sampled_from(["#!/bin/bash\n"] * 30 + ["", "#!/bin/sh\r\n"])) + header + "true\n"


@pytest.fixture
def sbatch(cluster):
    """Asks `sbatch --test-only` through one shell, as entering the lab costs more than asking."""
    loop = """while IFS= read -rd '' script; do
        answer=$(printf %s "$script" | sbatch --test-only 2>&1); echo $? "${answer//$'\\n'/ }"
    done"""
    with cluster.start("bash", "-c", loop, stdin=subprocess.PIPE) as shell:

        def ask(script):
            shell.stdin.write(script + "\0")
            shell.stdin.flush()
            status, _, answer = shell.stdout.readline().partition(" ")
            if re.search("timed out|contact slurm controller|temporarily", answer):
                return ask(script)  # a busy controller says nothing about the header
            return status != "0", answer

        yield ask


def says_rejected(script):
    """Errors, and warnings that sbatch rejects it unless a plugin or its command line helps.

    None where `check` says that it depends on the release.
    """
    found = check_script(script)
    if any(each.severity == "error" or each.message.startswith("sbatch rejects") for each in found):
        return True
    return None if any("some releases reject" in each.message.lower() for each in found) else False


@pytest.mark.parametrize("examples", [300, pytest.param(2500, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("strategy", [scripts, layouts])
def test_check_and_sbatch_reject_the_same_headers(sbatch, strategy, examples):
    verdicts = []

    @settings(max_examples=examples, phases=[Phase.generate])  # headers are small as they are
    @given(strategy())
    def agree(script):
        rejected, answer = sbatch(script)
        verdicts.append(says_rejected(script))
        assert verdicts[-1] in (rejected, None), answer
        if (repaired := repair(script)) != script:
            assert says_rejected(repaired) in (sbatch(repaired)[0], None)

    agree()
    assert min(verdicts.count(True), verdicts.count(False)) > 0.15 * len(verdicts)
    assert verdicts.count(None) < 0.25 * len(verdicts)
