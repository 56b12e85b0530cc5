"""The records that src/market/events.ts defines."""

import enum
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ._bundle import PretickError

# The last field has a name so that NumPy copies it, and never packs the record.
EVENT = np.dtype(
    [
        ("time", "<i8"),
        ("price", "<f8"),
        ("size", "<f8"),
        ("kind", "u1"),
        ("flags", "u1"),
        ("instrument", "<u2"),
        ("column", "<u2"),
        ("spare", "<u2"),
    ]
)

Events = NDArray[np.void]

# Python can raise KeyboardInterrupt only between two calls.
EVENTS_TOGETHER = 1 << 16


class EventKind(enum.IntEnum):
    TIME = 0
    BID = 1
    ASK = 2
    BID_CHANGE = 3
    ASK_CHANGE = 4
    BID_QUOTE = 5
    ASK_QUOTE = 6
    BUY = 7
    SELL = 8
    TRADE = 9
    PRICE = 10
    COLUMN = 11
    CLEAR = 12
    TRUNCATE = 13
    CONFIRM = 14
    GAP = 15
    BREAK = 16
    HALT = 17
    RESUME = 18
    LAG = 19
    PERIOD = 20


class EventFlag(enum.IntFlag):
    END = 1
    OUTDATED = 2


def checked_events(events: object) -> Events:
    """The same array, unless it must be copied to lie as the code reads it."""
    if not isinstance(events, np.ndarray) or events.dtype != EVENT or events.ndim != 1:
        found = f"{events.ndim} axes of {events.dtype}" if isinstance(events, np.ndarray) else type(events).__name__
        raise PretickError(f"events are an array with one axis and the dtype pretick.EVENT, not {found}")
    return events if events.flags.c_contiguous and events.ctypes.data % 8 == 0 else events.copy()


def in_pieces(events: Events) -> Iterator[Events]:
    return (events[start : start + EVENTS_TOGETHER] for start in range(0, len(events), EVENTS_TOGETHER))
