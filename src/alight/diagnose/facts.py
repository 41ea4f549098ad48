"""What goes into a diagnosis beside the log, and what comes out."""

from msgspec import Struct


class JobFacts(Struct, frozen=True):
    """What accounting and the exit record say. Anything unknown keeps its default."""

    state: str = "unknown"
    exit_code: int | None = None
    signal: int | None = None
    rank: int | None = None  # The first to fail, and its node.
    node: str | None = None
    pending_reason: str | None = None
    expected_start: str | None = None


class Diagnosis(Struct, frozen=True):
    """Why a job failed or waits. `cause` is `none` for a healthy job, and may be `unknown`."""

    cause: str
    summary: str
    fix: str = ""
    rank: int | None = None
    node: str | None = None
    evidence: tuple[str, ...] = ()
    retry: str | None = None
    can_clear: bool | None = None  # For a pending job: whether waiting is enough.
    expected_start: str | None = None
