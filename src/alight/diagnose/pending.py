"""Slurm's reasons for keeping a job in the queue, in plain words."""

import re

from msgspec import Struct

from alight.diagnose.facts import Diagnosis, JobFacts


class Wait(Struct, frozen=True):
    reasons: str  # A regular expression for the start of Slurm's reason.
    can_clear: bool  # Whether waiting is enough.
    meaning: str
    fix: str = "Wait."


_ASK_FOR_LESS = "Cancel it and submit it within the limits that `alight site show` lists."
_BACKFILL = "Wait. A shorter --time or a smaller request fits into more gaps."

# The first that matches wins.
WAITS = (
    Wait("Priority", True, "jobs of higher priority are ahead of it", _BACKFILL),
    Wait("Resources", True, "it is next, and waits for nodes to become free", _BACKFILL),
    Wait("None|SchedDefer|FedJobLock", True, "the scheduler has not looked at it yet"),
    Wait(
        "DependencyNeverSatisfied",
        False,
        "a job that it depends on did not end as required",
        "Cancel it, or drop the dependency with `scontrol update job JOB dependency=`.",
    ),
    Wait("Dependency", True, "it waits for another job"),
    Wait("BeginTime", True, "its start time has not come, or it was requeued a moment ago"),
    Wait("JobArrayTaskLimit", True, "its array already runs as many tasks at once as allowed"),
    Wait("JobHeldAdmin", False, "an administrator holds it", "Ask the help desk why."),
    Wait(
        "JobHeldUser|JobHoldMaxRequeue|.*held",
        False,
        "it is held, by you or after a failed start",
        "Release it with `scontrol release JOB`.",
    ),
    Wait(
        "PartitionTimeLimit|QOSTimeLimit|.*MaxWall",
        False,
        "it asks for more time than its partition, QoS or account allows",
        "Lower it with `scontrol update job JOB timelimit=TIME`, or use another partition.",
    ),
    Wait(
        "PartitionNodeLimit|PartitionConfig|BadConstraints|MaxMemPerLimit",
        False,
        "its partition cannot give the nodes, CPUs, memory or features that it asks for",
        _ASK_FOR_LESS,
    ),
    Wait(
        "InvalidAccount|InvalidQOS|AccountNotAllowed|QOSNotAllowed|.*not permitted to use",
        False,
        "its account or QoS may not use this partition",
        "Cancel it and submit it with an --account and --qos that `alight site show` lists.",
    ),
    Wait("QOSMin", False, "it asks for less than its QoS requires, such as no GPU", _ASK_FOR_LESS),
    Wait(
        ".*(PerJob|PerNode)",
        False,
        "it asks for more than its QoS or account allows one job",
        _ASK_FOR_LESS,
    ),
    Wait(
        r"(Assoc|QOS)Grp(\w*(?<!Run)Minutes|Wall)|QOSUsageThreshold",
        False,
        "the account has too little of its allocation left for it",
        "Lower --time or the size, use another --account, or ask for more; see `alight quota`.",
    ),
    Wait(
        ".*PerUser|AssocMax(Jobs|Submit)",
        True,
        "your other jobs already use what one user may have at once",
        "Wait for them to end. If you have none, this job alone is over the limit: ask for less.",
    ),
    Wait(
        "Assoc|QOS|.*PerAccount|AccountingPolicy",
        True,
        "other jobs of its account or QoS already use what they may have at once",
        "Wait for them to end. If there are none, this job alone is over the limit: ask for less.",
    ),
    Wait(
        "ReqNodeNotAvail.*maintenance",
        True,
        "it would not end before the next maintenance",
        "Wait, or lower --time so that it ends before then.",
    ),
    Wait(
        "ReqNodeNotAvail|NodeDown|Nodes required",
        True,
        "nodes that it needs are down, drained or reserved",
        "Wait, or drop any --nodelist or --constraint. `sinfo -R` says why nodes are out.",
    ),
    Wait(
        "PartitionDown|PartitionInactive",
        True,
        "its partition is closed for now",
        "Wait for the site to open it, or use another partition.",
    ),
    Wait(
        "ReservationDeleted|ReservationInvalid",
        False,
        "its reservation is gone",
        "Cancel it and submit it without --reservation.",
    ),
    Wait("Reservation", True, "its reservation has not begun, or is full"),
    Wait("DeadLine", False, "it can no longer end before its --deadline", "Submit it again."),
    Wait(
        "Licenses|BurstBuffer|Constraints|MpiPortsBusy|NvidiaImex|MaxPoweredUpNodes",
        True,
        "a licence, buffer or other shared resource that it needs is in use",
    ),
    Wait("Prolog|Cleaning", True, "its nodes are being prepared or cleaned"),
)


def explain_wait(facts: JobFacts) -> Diagnosis:
    reason = facts.pending_reason or "None"
    wait = next((wait for wait in WAITS if re.match(wait.reasons, reason)), None)
    start = None if wait and not wait.can_clear else facts.expected_start
    if wait is None:
        summary = f"The job waits, and Slurm's reason is: {reason}."
    elif wait.can_clear:
        summary = f"The job waits: {wait.meaning}."
    else:
        summary = f"The job will not start as it is: {wait.meaning}."
    return Diagnosis(
        "pending",
        summary + (f" Slurm expects it to start at {start}." if start else ""),
        wait.fix if wait else "Ask the help desk what this reason means.",
        evidence=(f"Reason: {reason}",),
        can_clear=wait.can_clear if wait else None,
        expected_start=start,
    )
