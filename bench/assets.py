"""How long a job on an offline node waits for the network, with alight and without."""

import re

from bench.measure import lab_workspace, medians, report, timed
from tests.support.stacks import ML, stack

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Left alone the call takes minutes, so it is cut off: the true ratio is smaller still.
CUT_OFF = 30
TIMED_CALL = """
    import os, signal, time, urllib.request
    {imports}
    def stop(*_):
        print("waited", time.monotonic() - began, flush=True)
        os._exit(0)
    signal.signal(signal.SIGALRM, stop)
    signal.alarm({cut_off})
    began = time.monotonic()
    try:
        {call}
    finally:
        stop()
"""
CALLS = {
    "A model named at run time": (
        "from sentence_transformers import SentenceTransformer",
        'SentenceTransformer("".join(["org/", "absent"]))',
    ),
    "urllib": ("", 'urllib.request.urlopen("https://data.invalid/")'),
}


def waited(log):
    return float(re.search(r"waited ([\d.]+)", log)[1])


def main():
    with lab_workspace() as user:
        venv = stack(*ML)
        user.variables["VIRTUAL_ENV"] = venv
        for title, (imports, call) in CALLS.items():
            user.write("call.py", TIMED_CALL.format(imports=imports, call=call, cut_off=CUT_OFF))
            plain = user.start("srun", "-c1", "-t5", venv / "bin/python", "call.py")
            ours = waited(user.finish("-c", "1", "call.py")["log"])
            theirs = waited(plain.communicate()[0])
            report(f"{title}, against plain srun", ours, theirs, at_most=0.5)

        user.write(
            "load.py", f"import transformers\ntransformers.AutoModel.from_pretrained('{MODEL}')"
        )
        ours = timed(lambda: user.alight("fetch", "load.py"))
        theirs = timed(lambda: user.run(venv / "bin/hf", "download", MODEL))
        print(f"First fetch, with its offline check: {ours():.3g} s")
        report("A repeated fetch, against hf download", *medians(ours, theirs), at_most=0.5)


if __name__ == "__main__":
    main()
