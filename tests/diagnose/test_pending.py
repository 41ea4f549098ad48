"""Slurm's reasons, and whether waiting is enough."""

import pytest

from alight.diagnose.explain import JobFacts, explain


@pytest.mark.parametrize(
    ("reason", "can_clear"),
    [
        ("Priority", True),
        ("Dependency", True),
        ("DependencyNeverSatisfied", False),
        ("QOSMaxGRESPerUser", True),
        ("QOSMaxGRESPerJob", False),
        ("QOSMaxCpuMinutesPerJobLimit", False),
        ("QOSMaxWallDurationPerJobLimit", False),
        ("QOSMinGRES", False),
        ("AssocGrpBillingMinutes", False),
        ("AssocGrpCPUMinutesLimit", False),
        ("AssocGrpGRESRunMinutes", True),
        ("AssocGrpGRES", True),
        ("MaxGRESPerAccount", True),
        ("ReqNodeNotAvail, Reserved for maintenance", True),
        ("launch failed requeued held", False),
        ("SomethingNew", None),
    ],
)
def test_pending_reason(reason, can_clear):
    facts = JobFacts("pending", pending_reason=reason, expected_start="2030-01-01 08:00:00")
    diagnosis = explain(None, facts)
    assert diagnosis.can_clear is can_clear
    assert ("2030" in diagnosis.summary) == (can_clear is not False)
