"""The user's accounts and the cluster's QoS, from the accounting database."""

from collections.abc import Iterable
from typing import Any

from alight.slurm import tres
from alight.slurm.command import SlurmError, call
from alight.slurm.facts import Accounting, Association, Qos

Row = dict[str, str]

_SHARED = ("MaxWall", "MaxTRES", "MaxTRESPerNode", "GrpTRES")
QOS_COLUMNS = (
    *("Name", "Flags", "Preempt", "UsageFactor", *_SHARED),
    *("MaxTRESPU", "MaxTRESPA", "MinTRES", "MaxSubmitPU"),
)
ASSOCIATION_COLUMNS = (
    *("Account", "DefaultAccount", "Partition", "QOS", "DefaultQOS", *_SHARED, "MaxSubmit"),
)
_LIFTS: dict[str, Any] = {
    "PartitionTimeLimit": "max_time",
    "PartitionMinNodes": "min_nodes",
    "PartitionMaxNodes": "max_nodes",
}
_PATIENCE = 10  # seconds; a job can be planned without these facts


def read_accounting(config: Row, user: str) -> Accounting | None:
    """Empty where accounting is off, and None while its database is down."""
    if "slurmdbd" not in config.get("AccountingStorageType", ""):
        return Accounting()
    mine = ("user", f"name={user}", "withassoc", f"cluster={config['ClusterName']}")
    try:
        return parse_accounting(
            config, _show(("qos",), QOS_COLUMNS), _show(mine, ASSOCIATION_COLUMNS)
        )
    except SlurmError:
        return None


def read_parents(config: Row) -> dict[str, str]:
    """Each account's parent, as far as the user may see."""
    wanted = ("association", "user=", f"cluster={config['ClusterName']}")
    try:
        rows = _show(wanted, ("Account", "ParentName"))
    except SlurmError:
        return {}
    return {row["Account"]: row["ParentName"] for row in rows if row["ParentName"]}


def _show(what: tuple[str, ...], columns: tuple[str, ...]) -> list[Row]:
    argv = ["sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={','.join(columns)}"]
    rows = (line.split("|") for line in call(argv, timeout=_PATIENCE).splitlines())
    return [dict(zip(columns, row, strict=True)) for row in rows if len(row) == len(columns)]


def parse_accounting(config: Row, qos: list[Row], associations: list[Row]) -> Accounting:
    enforced = set(tres.names(config.get("AccountingStorageEnforce")))
    limits = _limits if enforced & {"limits", "safe"} else lambda row: {}
    by_qos = config.get("PreemptType", "").endswith("qos")
    victims = {name for row in qos for name in tres.names(row["Preempt"]) if by_qos}
    every_qos = () if "qos" in enforced else tuple(row["Name"] for row in qos)
    return Accounting(
        qos=tuple(
            Qos(
                name=row["Name"],
                lifts=tuple(_LIFTS[flag] for flag in tres.names(row["Flags"]) if flag in _LIFTS),
                beats_partition_qos="OverPartQOS" in row["Flags"],
                cost_factor=float(row["UsageFactor"] or 1),
                preemptible=row["Name"] in victims,
                **limits(row),
            )
            for row in qos
        ),
        associations=tuple(
            Association(
                name=row["Account"],
                partition=tres.text(row["Partition"]),
                default=row["Account"] == row["DefaultAccount"],
                qos=every_qos or tres.names(row["QOS"]),
                default_qos=tres.text(row["DefaultQOS"]),
                **limits(row),
            )
            for row in associations
            if row["Account"]
        ),
    )


def _limits(row: Row) -> dict[str, Any]:
    if "Relative" in row.get("Flags", ""):  # its amounts are percentages
        return {"max_time": tres.seconds(row["MaxWall"])}
    # What a user, account or group may hold in all also bounds any one job.
    totals = [tres.pairs(row.get(key)) for key in ("MaxTRES", "MaxTRESPU", "MaxTRESPA", "GrpTRES")]
    per_node, least = tres.pairs(row["MaxTRESPerNode"]), tres.pairs(row.get("MinTRES"))
    typed = {key for total in totals for key in total if key.startswith(tres.TYPED_GPU)}
    limits: dict[str, Any] = {
        "max_gpus_by_type": {
            key.removeprefix(tres.TYPED_GPU): most
            for key in sorted(typed)
            if (most := _smallest(tres.number(total.get(key)) for total in totals)) is not None
        }
        or None,
        "max_time": tres.seconds(row["MaxWall"]),
        "max_submitted_jobs": tres.number(row.get("MaxSubmitPU") or row.get("MaxSubmit")),
    }
    for noun, key, read in (
        ("nodes", "node", tres.number),
        ("gpus", "gres/gpu", tres.number),
        ("cpus", "cpu", tres.number),
        ("memory", "mem", tres.size),
    ):
        limits[f"max_{noun}"] = _smallest(read(total.get(key)) for total in totals)
        limits[f"min_{noun}"] = read(least.get(key))
        if noun != "nodes":
            limits[f"max_{noun}_per_node"] = read(per_node.get(key))
    return limits


def _smallest(limits: Iterable[int | None]) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
