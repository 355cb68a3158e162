"""A process's sizes over time, which the launcher keeps in the probe's table so that any snapshot has them."""

import math
from struct import Struct
from typing import NamedTuple

_POINT = Struct("fff")
_MAX_POINTS = 254  # with the latest, they fill the room between the table's header and its commands
SIZE = 256 * _POINT.size
_FIRST_STEP = 0.05  # seconds


class Point(NamedTuple):
    time: float  # in seconds since the table was started
    live: float  # this and the next are in bytes
    resident: float


class History:
    """Each point has the highest sizes of one step of time. The steps double in length whenever there are too many."""

    def __init__(self, started: int) -> None:
        self.started, self._step = started, _FIRST_STEP
        self._points: list[Point] = []
        self._packed = b""  # all points but the last, which still changes

    def add(self, latest: Point) -> bytes:
        """Returns what the table is to hold. It begins with the latest reading."""
        count = len(self._points)
        self._include(latest)
        while len(self._points) > _MAX_POINTS:
            points, self._points, self._step = self._points, [], 2 * self._step
            for each in points:
                self._include(each)
        if len(self._points) != count:
            self._packed = b"".join(_POINT.pack(*each) for each in self._points[:-1])
        return (_POINT.pack(*latest) + self._packed + _POINT.pack(*self._points[-1])).ljust(SIZE, b"\0")

    def _include(self, point: Point) -> None:
        if self._points and point.time // self._step == (last := self._points[-1]).time // self._step:
            self._points[-1] = Point(last.time, max(last.live, point.live), max(last.resident, point.resident))
        else:
            self._points.append(point)


def points_in(data: bytes) -> list[Point]:
    """The points in order of time. The last is the latest reading."""
    points = [Point(*each) for each in _POINT.iter_unpack(data) if each[2] and all(0 <= x < 2**50 for x in each)]
    latest = points[0].time if points else math.inf
    return [*sorted(each for each in points[1:] if each.time <= latest), *points[:1]]
