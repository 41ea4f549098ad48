"""docs/why.md lists what the code knows. `python -m tests.diagnose.test_docs` updates it."""

import re
from pathlib import Path

from alight.diagnose.faults.catalog import FAULTS
from alight.diagnose.pending import WAITS

PAGE = Path(__file__).parents[2] / "docs/why.md"


def table(*rows):
    header, *body = dict.fromkeys("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def with_tables(text):
    faults = sorted(FAULTS, key=lambda fault: fault.cause)
    tables = {
        "causes": table(
            ("Cause", "What happened", "Fix"),
            *((f"`{f.cause}`", f.summary, f.fix) for f in faults),
        ).replace("{name}", "NAME"),
        "waits": table(
            ("The job waits because", "Clears by itself", "Fix"),
            *((wait.meaning, "yes" if wait.can_clear else "no", wait.fix) for wait in WAITS),
        ),
    }
    between = r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(between, lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", text)


def test_page_is_current():
    assert "`gpu-oom` |" in PAGE.read_text()
    assert PAGE.read_text() == with_tables(PAGE.read_text()), __doc__


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))
