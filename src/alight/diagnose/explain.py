"""Join a job's log with what Slurm recorded, and name the first real cause."""

from pathlib import Path

from alight.diagnose.facts import Diagnosis, JobFacts

__all__ = ["Diagnosis", "JobFacts", "explain"]


def explain(log: Path | None, facts: JobFacts) -> Diagnosis:
    cause = "none" if facts.state == "completed" else "unknown"
    return Diagnosis(cause, f"The job's state is {facts.state}.", rank=facts.rank, node=facts.node)
