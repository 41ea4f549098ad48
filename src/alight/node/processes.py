"""The processes that this one has started, and what they use, from /proc."""

from __future__ import annotations

import os
import resource
from typing import NamedTuple

TICKS = os.sysconf("SC_CLK_TCK")


class Totals(NamedTuple):
    cpu: float  # Seconds so far, ended processes included.
    memory: int  # Bytes that the kernel cannot drop: mapped files are left out.
    peak: int  # At least `memory`: a single process's high-water mark may be more.
    transferred: int  # Bytes read and written so far.


class Family:
    """This process's descendants. Nodes run thousands of others, which are read only once."""

    def __init__(self) -> None:
        self._strangers: set[int] = set()
        self._members: set[int] = set()
        self._mapped = 0

    def members(self) -> list[int]:
        """Parents come before their children."""
        everyone = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._strangers &= everyone
        children: dict[int, list[int]] = {}
        for pid in sorted(everyone - self._strangers):
            if fields := _stat(pid):
                children.setdefault(int(fields[1]), []).append(pid)
        # A member that its parent left behind still uses the job's resources.
        found = [os.getpid(), *(pid for pid in children.get(1, ()) if pid in self._members)]
        for pid in found:
            found += [child for child in children.get(pid, ()) if child not in found]
        self._members = set(found)
        self._strangers = everyone - self._members
        return found[1:]

    def totals(self, *, exact_memory: bool = True) -> Totals:
        members = self.members()
        ended = os.times()
        cpu = ended.children_user + ended.children_system
        memory = peak = transferred = 0
        for pid in members:
            cpu += sum(map(int, _stat(pid)[11:15])) / TICKS
            status = _numbers(pid, "status")
            own = status.get("RssAnon", 0) + status.get("RssShmem", 0)
            peak = max(peak, status.get("VmHWM", 0) - status.get("RssFile", 0))
            self._mapped = max(self._mapped, status.get("RssFile", 0))
            if exact_memory and len(members) > 1:
                # Forked workers share pages, which only this slower file divides among them.
                shares = _numbers(pid, "smaps_rollup")
                divided = shares.get("Pss_Anon", shares.get("Pss", own))
                own = min(own, divided + shares.get("Pss_Shmem", 0))
            memory += own
            traffic = _numbers(pid, "io")
            transferred += traffic.get("rchar", 0) + traffic.get("wchar", 0)
        if self._mapped and not members:
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss - self._mapped
        return Totals(cpu, memory * 1024, max(memory, peak) * 1024, transferred)


def rank_of(pid: int) -> int | None:
    """The rank that a process was started as."""
    variables = dict(entry.partition("=")[::2] for entry in _read(pid, "environ").split("\0"))
    for name in ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"):
        if variables.get(name, "").isdigit():
            return int(variables[name])
    return None


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _stat(pid: int) -> list[str]:
    """The fields after the name, from the state on."""
    return _read(pid, "stat").rpartition(")")[2].split()


def _numbers(pid: int, name: str) -> dict[str, int]:
    rows = (line.split() for line in _read(pid, name).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}
