"""Merges the events of several instruments in the order of src/market/feeds/merged.ts, a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ._bundle import PretickError
from ._events import EVENT, EventFlag, Events

# NumPy moves bytes much faster than it moves fields.
_RECORD = np.dtype((np.void, EVENT.itemsize))
_MAX_STEP_BACK_NS = 10**9


def joined(pieces: Iterable[Events]) -> Events:
    return np.concatenate([np.empty(0, _RECORD), *(piece.view(_RECORD) for piece in pieces)]).view(EVENT)


def picked(events: Events, places: NDArray[np.intp]) -> Events:
    return events.view(_RECORD).take(places).view(EVENT)


class _Lane:
    """One instrument's whole messages, from when they are read until their turn."""

    def __init__(self, number: int, name: str, pieces: Iterable[Events]) -> None:
        self.waiting = self._unended = joined([])
        self.has_ended = False
        self.last_time = -(2**62)
        self._number = number
        self._name = name
        self._pieces = iter(pieces)
        self._read = 0

    def read(self) -> None:
        piece = next(self._pieces, None)
        if piece is None:
            self.has_ended = True
            return
        kept = len(self.waiting)
        events = joined([self.waiting, self._unended, piece])
        ends = np.flatnonzero(events["flags"][kept:] & np.uint8(EventFlag.END))
        count = int(ends[-1]) + 1 if len(ends) else 0
        self.waiting, self._unended = events[: kept + count], events[kept + count :]
        if count == 0:
            return
        # All of a message's events get the time of its last, so that they stay together.
        given = events["time"][kept + ends]
        times = np.maximum(np.maximum.accumulate(given), self.last_time)
        if len(late := np.flatnonzero(given < times - _MAX_STEP_BACK_NS)):
            index, seconds = self._read + ends[late[0]], (int(times[late[0]]) - int(given[late[0]])) / 1e9
            raise PretickError(f"{self._name}: event {index}: the time goes back by {seconds} s; events must be in order")
        self.waiting["time"][kept:] = np.repeat(times, np.diff(ends, prepend=-1))
        self.waiting["instrument"][kept:] = self._number
        self.last_time = int(times[-1])
        self._read += count

    def take_before(self, time: int) -> Events:
        count = np.searchsorted(self.waiting["time"], time)
        due, self.waiting = self.waiting[:count], self.waiting[count:]
        return due


def merged(names: Sequence[str], feeds: Sequence[Iterable[Events]]) -> Iterator[Events]:
    """By time, and at a tie in the order of the instruments."""
    lanes = [_Lane(number, name, feed) for number, (name, feed) in enumerate(zip(names, feeds, strict=True))]
    while unended := [lane for lane in lanes if not lane.has_ended]:
        min(unended, key=lambda lane: lane.last_time).read()
        # A message is due when no feed can still bring one that is as early.
        horizon = min((lane.last_time for lane in unended if not lane.has_ended), default=2**63 - 1)
        due = joined([lane.take_before(horizon) for lane in lanes])
        yield picked(due, np.argsort(due["time"], kind="stable"))
