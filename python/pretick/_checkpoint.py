"""A checkpoint holds the few events of a recording that still shape the books at its end, so it fits any features."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._bundle import PretickError
from ._events import EVENT, EventFlag, Events
from ._events import EventKind as Kind
from ._merging import joined, picked
from ._snapshot import encode_snapshot

# It uses the snapshots' container: this, a header of JSON, and the events.
CHECKPOINT = b"checkpoint"
VERSION = 1

_EVENTS_BETWEEN_SIFTINGS = 1 << 20
# The last event of each of these kinds stays in force.
_LASTING = np.setdiff1d(list(Kind), [Kind.BUY, Kind.SELL, Kind.TRADE, Kind.COLUMN, Kind.BREAK])


class Checkpoint(NamedTuple):
    events: Events
    positions: Mapping[str, str]


def encode_checkpoint(names: Sequence[str], checkpoint: Checkpoint) -> bytes:
    header = {"version": VERSION, "instruments": names, "positions": checkpoint.positions}
    return encode_snapshot(CHECKPOINT.decode(), [json.dumps(header).encode(), checkpoint.events.tobytes()])


def decode_checkpoint(names: Sequence[str], parts: Sequence[bytes]) -> Checkpoint:
    """Takes the books of these instruments. A pipeline's only instrument needs no name."""
    header = json.loads(parts[0])
    if header["version"] != VERSION:
        raise PretickError(f"this checkpoint has format {header['version']}, and this Pretick reads format {VERSION}: upgrade it")
    stored, events = header["instruments"], np.frombuffer(parts[1], EVENT)
    wanted = stored if len(stored) == len(names) == 1 and "" in (*stored, *names) else names
    if absent := [name for name in wanted if name not in stored]:
        held = ", ".join(stored) or "one without a name"
        raise PretickError(f"this checkpoint has no book of {absent[0] or 'an instrument without a name'}, only of {held}")
    numbers = np.array([wanted.index(name) if name in wanted else -1 for name in stored])[events["instrument"]]
    events = picked(events, np.flatnonzero(numbers >= 0))
    events["instrument"] = numbers[numbers >= 0]
    positions = header["positions"]
    return Checkpoint(events, {name: positions[was] for name, was in zip(names, wanted, strict=True) if was in positions})


def books_after(pieces: Iterable[Events], instruments: int) -> Events:
    """Events that leave the same books as these do, and end no message."""
    held: list[Events] = []
    added = 0
    for piece in pieces:
        if len(piece) and (piece["instrument"].max() >= instruments or piece["kind"].max() > max(Kind)):
            raise PretickError("an event has an unknown kind, or names an instrument that the pipeline does not have")
        held.append(piece)
        added += len(piece)
        if added >= _EVENTS_BETWEEN_SIFTINGS:
            held, added = [_sift_all(joined(held))], 0
    return _sift_all(joined(held))


def _sift_all(events: Events) -> Events:
    owners = events["instrument"]
    books = joined(_sift(picked(events, np.flatnonzero(owners == number))) for number in np.unique(owners))
    return picked(books, np.argsort(books["time"], kind="stable"))


def _sift(events: Events) -> Events:
    """For one instrument. It changes `events`."""
    kinds, places = events["kind"], np.arange(len(events))

    def last(*wanted: int) -> int:
        return int(places[np.isin(kinds, wanted)].max(initial=-1))

    levels = np.flatnonzero((kinds >= Kind.BID) & (kinds <= Kind.ASK_CHANGE) & (places > last(Kind.CLEAR, Kind.PRICE)))
    _sum_changes(events, levels)
    # How far a book is known depends on the levels that it had when it was truncated.
    cut = last(Kind.TRUNCATE)
    found, from_end = np.unique(kinds[::-1], return_index=True)
    kept = [places[::-1][from_end[np.isin(found, _LASTING)]]]
    for side in (Kind.BID, Kind.ASK):
        own = levels[kinds[levels] == side]
        listed, changed = (_last_at_each_price(events, part) for part in (own[own < cut], own[own > cut]))
        matters = (events["size"][changed] != 0) | np.isin(events["price"][changed], events["price"][listed])
        kept += [listed, changed[matters]]
    order = np.unique(np.concatenate(kept))
    is_quote = np.isin(kinds[order], (Kind.BID_QUOTE, Kind.ASK_QUOTE))
    book = picked(events, order[~is_quote | (order > last(Kind.BREAK))])
    book["time"] = events["time"].max()
    book["flags"] &= np.uint8(EventFlag.OUTDATED)
    return book


def _last_at_each_price(events: Events, places: NDArray[np.intp]) -> NDArray[np.intp]:
    backwards = places[::-1]
    return backwards[np.unique(events["price"][backwards], return_index=True)[1]]


def _sum_changes(events: Events, levels: NDArray[np.intp]) -> None:
    """Rewrites each change of a level as the size that it leaves."""
    kinds = events["kind"][levels]
    adds = kinds >= Kind.BID_CHANGE
    if not adds.any():
        return
    sides = np.where(adds, kinds - (Kind.BID_CHANGE - Kind.BID), kinds)
    sizes = events["size"][levels].tolist()
    book: dict[tuple[int, float], float] = {}
    keys = zip(sides.tolist(), events["price"][levels].tolist(), strict=True)
    for at, (level, is_change) in enumerate(zip(keys, adds.tolist(), strict=True)):
        sizes[at] = book[level] = max(0.0, sizes[at] + (book.get(level, 0.0) if is_change else 0.0))
    events["kind"][levels], events["size"][levels] = sides, sizes
