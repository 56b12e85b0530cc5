"""Reads a node's signals, and sends it events, through rings in shared memory."""

import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._bundle import PretickError
from ._events import EVENT, EventFlag, Events, checked_events
from ._ring_file import RECORD_BYTES, RingFile, RingState
from ._rows import STATUSES

RING_SIGNAL = np.dtype(
    [
        ("stamp", "<u4"),
        ("symbol", "<u4"),
        ("number", "<u8"),
        ("sequence", "<u8"),
        ("time", "<i8"),
        ("score", "<f8"),
        ("pipeline", "<u4"),
        ("side", "i1"),
        ("status", "u1"),
        ("spare", "<u2"),
        ("release", "S16"),
    ]
)
SENT_EVENT = np.dtype(
    [("stamp", "<u4"), ("symbol", "<u4"), ("number", "<u8"), ("begins", "<u4"), ("spare", "<u4", 3), ("event", EVENT)]
)
_SIGNAL = struct.Struct("<IIQQqdIbBH16s")
_LOW = 0xFFFFFFFF
EVERY_SYMBOL = _LOW
# Until a piece is whole, the node can read none of it.
_EVENTS_TOGETHER = 256


class RingSignal(NamedTuple):
    """Unless its status is "ready", the score is NaN and the side is 0."""

    pipeline: str
    symbol: str
    sequence: int
    time: int
    status: str
    side: int
    score: float
    release: str


class SignalRing:
    """The signals of `pretick serve --ring PATH`, from now on. It is for one thread at a time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = RingFile.open(os.fspath(path), "signals")
        self.names = self._file.names
        """Of the pipelines and their symbols. A batch gives each as its place here."""
        self.missed = 0
        """How many records have been overwritten before this reader came to them."""
        self._records = [lane.view(RING_SIGNAL) for lane in self._file.lanes]
        self._stamps = [records["stamp"] for records in self._records]
        self._next = [int(last[0]) + 1 for last in self._file.lasts]
        self._turn = 0

    @property
    def state(self) -> RingState:
        """The last signals can still be read once the node has gone. After "restarted", open the path again."""
        return self._file.state

    def rewind(self) -> None:
        """Goes back to the node's first signal. Those that the ring no longer holds will count as missed."""
        self.missed = 0
        self._next = [1] * len(self._next)

    def read(self) -> RingSignal | None:
        """The next signal, or None if none is waiting. Each symbol's come in order."""
        for _ in self._next:
            lane = self._take_turn()
            while (place := self._find(lane)) is not None:
                self._file.fence()
                fields = _SIGNAL.unpack_from(self._file.lanes[lane].data, place * RECORD_BYTES)
                self._file.fence()
                _, symbol, number, sequence, time, score, pipeline, side, status, _, release = fields
                if number == self._next[lane] and self._stamps[lane].item(place) == 2 * number & _LOW:
                    self._next[lane] += 1
                    names, release = self.names, release.rstrip(b"\0").decode()
                    return RingSignal(names[pipeline], names[symbol], sequence, time, STATUSES[status], side, score, release)
                self._catch_up(lane)
        return None

    def read_batch(self, limit: int = 1 << 16) -> NDArray[np.void]:
        """Up to `limit` of the signals that are waiting, with the dtype `RING_SIGNAL`."""
        pieces = [np.empty(0, RING_SIGNAL)]
        for _ in self._next:
            lane = self._take_turn()
            while limit > 0 and (place := self._find(lane)) is not None:
                pieces.append(self._copy(lane, place, limit))
                limit -= len(pieces[-1])
        return np.concatenate(pieces)

    def close(self) -> None:
        if self._next:
            self._file.close()
            self._records, self._stamps, self._next = [], [], []

    def __enter__(self) -> "SignalRing":  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take_turn(self) -> int:
        lane = self._turn
        self._turn = (lane + 1) % len(self._next)
        return lane

    def _find(self, lane: int) -> int | None:
        """The place of the lane's next record, if that has been written."""
        capacity = self._file.capacity
        while True:
            number = self._next[lane]
            place = (number - 1) % capacity
            behind = (2 * number - self._stamps[lane].item(place)) & _LOW
            if behind <= 2 * capacity:
                return None if behind else place
            self._catch_up(lane)

    def _catch_up(self, lane: int) -> None:
        """Goes on from the newer half, which the writer will not reach at once."""
        number = max(self._next[lane], int(self._file.lasts[lane][0]) - self._file.capacity // 2) + 1
        self.missed += number - self._next[lane]
        self._next[lane] = number

    def _copy(self, lane: int, place: int, limit: int) -> NDArray[np.void]:
        first = self._next[lane]
        count = max(1, min(limit, self._file.capacity - place, int(self._file.lasts[lane][0]) - first + 1))
        numbers = np.arange(first, first + count, dtype=np.uint64)
        expected = (numbers + numbers).astype(np.uint32)
        stamps = self._stamps[lane][place : place + count]
        whole = stamps == expected
        self._file.fence()
        records: NDArray[np.void] = self._records[lane][place : place + count].copy()
        self._file.fence()
        whole &= (stamps == expected) & (records["number"] == numbers)
        count = count if whole.all() else int(whole.argmin())
        self._next[lane] += count
        if count == 0:
            self._catch_up(lane)
        return records[:count]


class EventRing:
    """Sends events to a node's `--feed ring:PATH`. It never waits, and is for one thread at a time."""

    def __init__(self, path: str | os.PathLike[str], symbols: Sequence[str] = (), capacity: int = 1 << 16) -> None:
        if isinstance(symbols, str) or any("\0" in symbol for symbol in symbols):
            raise PretickError("symbols is a list of names")
        self._file = RingFile.create(os.fspath(path), "events", symbols, capacity)
        self._places: dict[str | int | None, int] = {symbol: place for place, symbol in enumerate(symbols)}
        self._places[EVERY_SYMBOL] = EVERY_SYMBOL
        if len(symbols) <= 1:
            self._places[None] = 0
        self._records = self._file.lanes[0].view(SENT_EVENT)
        self._sent = 0
        self._requests = 0
        self._begins = True
        self._is_closed = False

    def send(self, events: Events, symbol: str | int | None = None) -> None:
        """`symbol` is one of the ring's, or `EVERY_SYMBOL`. A message is the events up to one with `EventFlag.END`."""
        events = checked_events(events)
        if self._is_closed:
            raise PretickError("the ring is closed")
        if symbol not in self._places:
            raise PretickError(f"give one of the ring's symbols, not {symbol!r}")
        while len(events):
            place = self._sent % self._file.capacity
            count = min(len(events), _EVENTS_TOGETHER, self._file.capacity - place)
            self._write(self._records[place : place + count], events[:count], self._places[symbol])
            events = events[count:]

    def wants_snapshots(self) -> bool:
        """Whether a node has begun to read, or has lost events, since the last call. Then send a snapshot of each book."""
        before, self._requests = self._requests, int(self._file.header["requests"][0])
        return self._requests != before

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._file.fence()
            self._file.header["stopped"] = 1
            self._file.close()

    def __enter__(self) -> "EventRing":  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, records: NDArray[np.void], events: Events, symbol: int) -> None:
        numbers = np.arange(self._sent + 1, self._sent + 1 + len(events), dtype=np.uint64)
        stamps = (numbers + numbers).astype(np.uint32)
        ends = events["flags"] & int(EventFlag.END) != 0
        records["stamp"] = stamps - 1
        self._file.fence()
        records["symbol"] = symbol
        records["number"] = numbers
        records["begins"][0] = self._begins
        records["begins"][1:] = ends[:-1]
        records["event"] = events
        self._file.fence()
        records["stamp"] = stamps
        self._sent += len(events)
        self._begins = bool(ends[-1])
        self._file.lasts[0][0] = self._sent
