"""Latency against total memory, as SVG. Both axes are logarithmic."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lamina._sweep.formats.markup import Markup, colour, element
from lamina._sweep.text import size_text, time_text

_WIDTH, _HEIGHT = 1000, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, _WIDTH - 36, 12, _HEIGHT - 26
_MOST_TICKS = 10


class Point(NamedTuple):
    total_bytes: int
    median_us: float
    series: int
    tip: str
    link: str


class _Axis:
    """Runs between two of the round `marks`, which lie on either side of the values."""

    def __init__(self, values: list[float], marks: list[float], start: int, end: int) -> None:
        self._low = max((mark for mark in marks if mark < min(values)), default=min(values) / 2)
        self._high = min((mark for mark in marks if mark > max(values)), default=max(values) * 2)
        self._start, self._end = start, end
        inside = [mark for mark in marks if self._low <= mark <= self._high]
        self.ticks = inside[:: len(inside) // _MOST_TICKS + 1]

    def place(self, value: float) -> str:
        share = math.log(value / self._low) / math.log(self._high / self._low)
        return f"{self._start + share * (self._end - self._start):.1f}"


def scatter(points: Sequence[Point]) -> Markup:
    points = [point for point in points if point.total_bytes > 0 and point.median_us > 0]
    if not points:
        return Markup()
    sizes = [2.0**power for power in range(64)]
    times = [digit * 10.0**power for power in range(-3, 10) for digit in (1, 2, 5)]
    x = _Axis([point.total_bytes for point in points], sizes, _LEFT, _RIGHT)
    y = _Axis([point.median_us for point in points], times, _BOTTOM, _TOP)
    marks = []
    for point in points:
        centre = {"cx": x.place(point.total_bytes), "cy": y.place(point.median_us)}
        dot = element(
            "circle", element("title", point.tip), r="5", fill=colour(point.series), **centre
        )
        marks.append(element("a", dot, href=point.link))
    return element("svg", *_grid(x, y), *marks, viewBox=f"0 0 {_WIDTH} {_HEIGHT}")


def _grid(x: _Axis, y: _Axis) -> Iterator[Markup]:
    for size in x.ticks:
        at = x.place(size)
        yield element("path", d=f"M{at} {_TOP}V{_BOTTOM}")
        yield element("text", size_text(size), x=at, y=str(_BOTTOM + 18), text_anchor="middle")
    for time in y.ticks:
        at = y.place(time)
        yield element("path", d=f"M{_LEFT} {at}H{_RIGHT}")
        yield element("text", time_text(time), x=str(_LEFT - 8), y=at, dy="4", text_anchor="end")
