"""Finds the largest value that fits in a few trials: draws a line through the nearest two, and tries where it says."""

from collections.abc import Callable
from math import isqrt
from typing import NamedTuple

MOST_TRIALS = 5  # with the run of the job as it stands, six
_NEAR = 0.96  # a rounder value, or one already tried, this near the estimate will do
_UNMOVED = 0.002
_SLACK = 0.02  # aimed lower by this, for each miss
_ROUND_STEPS = (64, 32, 16, 8, 4, 2, 1)
_LARGEST_DIVISOR = 256


class Reading(NamedTuple):
    load: float  # 1 is the limit
    fits: bool


class Range(NamedTuple):
    lowest: int
    highest: int
    multiple: int = 1
    choices: tuple[int, ...] = ()
    power: int = 1  # memory is taken to be linear in this power of the value


class Curve:
    """`fixed` is the load that is thought to remain at a value of 0. A value at which the job failed has no reading."""

    def __init__(self, start: int, reading: Reading, fixed: float, range: Range) -> None:
        self._start, self._fixed, self._range = start, min(fixed, reading.load * (1 - _SLACK)), range
        self.readings = {start: reading}
        self.failures: list[int] = []

    @property
    def best(self) -> int | None:
        return max((value for value, reading in self.readings.items() if reading.fits), default=None)

    @property
    def moves(self) -> bool | None:
        """Whether memory rises with the value."""
        if len(self.readings) < 2:
            return None
        return self.readings[max(self.readings)].load > self.readings[min(self.readings)].load * (1 + _UNMOVED)

    def search(self, measure: Callable[[int], Reading | None], trials: int = MOST_TRIALS) -> int | None:
        for left in reversed(range(trials)):
            value = self._next(is_last=not left)
            if value is None:
                break
            if reading := measure(value):
                self.readings[value] = reading
            else:
                self.failures.append(value)
        return self.best

    def _next(self, is_last: bool) -> int | None:
        best, span = self.best, self._range
        above = sorted(value for value in self.readings if value > (best or 0))
        below = sorted(value for value in self.readings if value <= (best or 0))
        same_side = below if not above else above if not below else []
        if len(same_side) > 1:
            low, high = same_side[:2] if above else same_side[-2:]
            if self.readings[high].load <= self.readings[low].load * (1 + _UNMOVED):
                return None
        # Layout can rule out a load that is under the limit, and the limit is then lower.
        target = min([1.0, *(self.readings[value].load * (1 - _SLACK) for value in above[:1])])
        if not below:
            target -= _SLACK * (max(len(above) - 2, 0) + 3 * is_last)
        estimate = self._crossing(above[:2] or below[-2:], target)
        if above and below:
            # Memory is convex in the value: the chord errs low, and a line from either side errs high.
            chord = self._crossing([below[-1], above[0]], target)
            highs = [high for high in (estimate, self._crossing(below[-2:], target)) if chord < high < above[0]]
            estimate = chord if is_last else min(highs, default=chord)
        estimate = min(estimate, above[0] - 1 if above else span.highest)
        if best and best >= _NEAR * estimate:
            return None
        value = self._allowed(max(estimate, span.lowest))
        return value if value and value > (best or 0) and (not above or value < above[0]) else None

    def _crossing(self, values: list[int], target: float) -> float:
        points = [(float(value**self._range.power), self.readings[value].load) for value in values]
        (x0, y0), (x1, y1) = [(0.0, self._fixed), *points][-2:]
        if y1 <= y0:
            return values[0]
        return float(max(x0 + (target - y0) * (x1 - x0) / (y1 - y0), 0) ** (1 / self._range.power))

    def _allowed(self, estimate: float) -> int | None:
        """The roundest value near the estimate. A step divides every value that worked, and none that failed."""
        span = self._range
        if span.choices:
            left = [choice for choice in span.choices if choice not in self.failures]
            return max((choice for choice in left if choice <= estimate), default=min(left, default=None))
        steps = [step * span.multiple for step in _ROUND_STEPS if step == 1 or not self._start % (step * span.multiple)]
        if self.failures:
            steps = [
                step
                for step in range(min(self._start, max(_LARGEST_DIVISOR, isqrt(self._start))), 0, -1)
                if not step % span.multiple
                and not any(value % step for value in self.readings)
                and all(value % step for value in self.failures)
            ]
            # After two failures, caution is worth more than a few percent.
            if len(self.failures) > 1:
                steps = [step for step in steps if step <= estimate][:1] or steps
        values = [max(int(estimate) // step, -(-span.lowest // step)) * step for step in steps]
        near = [value for value in values if _NEAR * estimate <= value <= estimate]
        under = [value for value in values if value <= estimate]
        return near[0] if near else max(under) if under else min(values, default=None)
