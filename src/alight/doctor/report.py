"""What the doctor found."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "note", "warning", "error"]
    detail: str
    fix: str = ""


class Rank(Struct, frozen=True, kw_only=True):
    """What node/probe.py wrote. A step that it never reached keeps its default."""

    rank: int
    host: str
    cpus: tuple[int, ...] = ()
    visible: str | None = None
    fabrics: tuple[str, ...] = ()
    sees_store: bool = True
    hub: str | None = None
    """Why the Hub did not answer: empty if it did, None if this rank did not ask."""
    torch: str | None = None
    build: str | None = None
    device: str | None = None
    devices: int = 0
    backend: str | None = None
    latency: float | None = None
    bandwidth: float | None = None
    socket: str | None = None
    """Its own address on the TCP connection that carried the all-reduce, if one did."""
    error: str | None = None


class AllReduce(Struct, frozen=True):
    backend: str
    latency: float
    """Seconds, for one number."""
    bus_bandwidth: float
    """Bytes a second, as nccl-tests defines it."""
    transport: Literal["one node", "fast network", "sockets"]


class Trial(Struct, frozen=True):
    """The test job."""

    id: str
    state: str
    ranks: tuple[Rank, ...]
    online: bool | None
    all_reduce: AllReduce | None
