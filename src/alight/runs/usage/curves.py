"""Samples as curves over the running time, with the waits between attempts cut out."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from statistics import fmean

from alight.runs.usage.figures import Curve
from alight.runs.usage.stints import Span, Stint
from alight.slurm.accounting import Holding
from alight.units import GIB

POINTS = 120


class Timeline:
    def __init__(self, stints: list[Stint]) -> None:
        self._starts: list[float] = []
        self._skipped: list[float] = []
        skipped = end = 0.0
        for began, ended in sorted((stint.began, stint.ended) for stint in stints):
            skipped += max(0, began - end)
            end = max(end, ended)
            self._starts.append(began)
            self._skipped.append(skipped)
        self.points = max(1, min(POINTS, int(end - skipped)))
        self.step = max(end - skipped, 0.01) / self.points

    def _position(self, moment: float) -> float:
        return (moment - self._skipped[bisect_right(self._starts, moment) - 1]) / self.step

    def _overlaps(self, start: float, end: float) -> Iterator[tuple[int, float]]:
        left = self._position(start)
        right = left + (end - start) / self.step
        for point in range(max(0, int(left)), min(self.points, int(right) + 1)):
            yield point, min(right, point + 1) - max(left, point)

    def average(self, stint: Stint, spans: Iterable[Span]) -> dict[int, float]:
        """The mean, in each step that the stint covers, of the sum of the spans."""
        covered = {
            p: share for p, share in self._overlaps(stint.began, stint.ended) if share > 0.01
        }
        sums: dict[int, float] = {}
        for start, end, value in spans:
            for point, share in self._overlaps(start, end):
                sums[point] = sums.get(point, 0) + share * value
        return {point: sums[point] / covered[point] for point in sums if point in covered}


def curves(stints: list[Stint], held: Holding) -> tuple[Curve, ...]:
    if not stints:
        return ()
    timeline = Timeline(stints)
    readings = [(stint, list(stint.gpus())) for stint in stints]

    def per_gpu(field: str) -> list[dict[int, float]]:
        return [
            timeline.average(
                stint,
                (
                    (start, end, value)
                    for start, end, gpus in spans
                    if index < len(gpus) and (value := getattr(gpus[index], field)) is not None
                ),
            )
            for stint, spans in readings
            for index in range(len(spans[-1][2]) if spans else 0)
        ]

    def curve(title: str, unit: str, limit: float | None, lines: list[dict[int, float]]) -> Curve:
        scale = GIB if unit == "GB" else 1
        columns: list[list[float]] = [[] for _ in range(timeline.points)]
        for line in lines:
            for point, value in line.items():
                columns[point].append(value / scale)
        mean, lowest, highest = (
            tuple(round(combine(column), 3) if column else None for column in columns)
            for combine in (fmean, min, max)
        )
        return Curve(title, unit, limit and limit / scale, timeline.step, mean, lowest, highest)

    capacities = [gpu.capacity or 0 for _, spans in readings if spans for gpu in spans[-1][2]]
    cores = [timeline.average(stint, stint.cores()) for stint in stints]
    memory = [timeline.average(stint, stint.memory()) for stint in stints]
    everything = (
        curve("CPU per node", "cores", held.cpus, cores),
        curve("Memory per node", "GB", held.memory, memory),
        curve("GPU load", "%", 100, per_gpu("load")),
        curve("GPU memory", "GB", max(capacities, default=0) or None, per_gpu("memory")),
        curve("GPU power", "W", None, per_gpu("power")),
    )
    return tuple(each for each in everything if any(value is not None for value in each.mean))
