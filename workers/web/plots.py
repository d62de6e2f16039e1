"""The geometry of the plots, in percent of their area, so that one drawing fits any width."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_FILLED = 0.72
_WIDEST = 4


class Box(NamedTuple):
    column: int
    series: int
    value: float
    x: float
    y: float
    width: float
    height: float


class Bars(NamedTuple):
    top: int
    boxes: list[Box]


def bars(columns: Sequence[Sequence[float]]) -> Bars:
    """A bar for each column, with its values stacked."""
    top = _round_up(max(map(sum, columns), default=0))
    step = 100 / max(len(columns), 1)
    width = min(step * _FILLED, _WIDEST)
    boxes = []
    for column, values in enumerate(columns):
        x, y = (column + 0.5) * step - width / 2, 100.0
        for series, value in enumerate(values):
            if height := 100 * value / top:
                y -= height
                boxes.append(Box(column, series, value, *(round(n, 2) for n in (x, y, width, height))))
    return Bars(top, boxes)


def shares(parts: Mapping[str, float]) -> list[tuple[str, float, float]]:
    """Each part of a score that shows at two decimals, with its size against the largest."""
    largest = max(map(abs, parts.values()), default=0)
    return [(name, value, round(100 * abs(value) / largest)) for name, value in parts.items() if round(value, 2)]


def _round_up(value: float) -> int:
    """To a number whose half is whole too."""
    unit = int(10 ** math.floor(math.log10(max(value, 1))))
    return next(unit * times for times in (2, 4, 6, 8, 10) if unit * times >= value)
