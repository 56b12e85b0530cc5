"""Turns what a caller gives a pipeline into its events."""

import contextlib
import glob
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._bundle import Json, PretickError
from ._decoding import Decoding
from ._events import EVENT, Events, checked_events, in_pieces
from ._merging import merged
from ._pipeline_host import Instrument
from ._tables import as_arrow, events_in, holds_events, write_table

# No decoder writes fewer levels, so pipelines that read up to this many share their events.
_LEAST_DEPTH = 50
_UNKNOWN_POSITION = "{}"


class Sources(contextlib.ExitStack):
    """`with` ends its decoders, and removes its temporary files."""

    def __init__(self, instruments: Sequence[Instrument], file: Json, after: Mapping[str, str] | None) -> None:
        """`after` has the decoders' positions if the pipeline has taken events before."""
        super().__init__()
        self._instruments = instruments
        self._file = file
        self._after = after
        self._decodings: dict[str, Decoding] = {}

    @property
    def positions(self) -> dict[str, str]:
        """Once all events have been read."""
        return {name: decoding.position for name, decoding in self._decodings.items()}

    def open(self, data: object, named: Mapping[str, object]) -> Iterable[Events]:
        names = [instrument.name for instrument in self._instruments]
        if data is not None and named:
            raise PretickError("give the data either alone, or for each instrument by its name")
        if isinstance(data, Mapping) and any(name in names or _is_path(value) for name, value in data.items()):
            named = data
        elif data is not None:
            return self._feed(self._instruments[0] if len(names) == 1 else None, data, "the data")
        if strangers := [name for name in named if name not in names]:
            known = f", only {', '.join(names)}" if any(names) else ": give its data with no name"
            raise PretickError(f"the pipeline has no instrument {strangers[0]!r}{known}")
        if absent := [name for name in names if name not in named]:
            raise PretickError(f"the instrument {absent[0]} has no data: add {absent[0]}=..." if any(names) else "give some data")
        feeds = [self._feed(it, named[it.name], it.name) for it in self._instruments]
        return feeds[0] if len(feeds) == 1 else merged(names, feeds)

    def _feed(self, instrument: Instrument | None, data: object, what: str) -> Iterable[Events]:
        """Without an instrument, the data is all of theirs."""
        own = self._file.get("instruments", {}).get(instrument.name, {}) if instrument else {}
        options = {**self._file.get("data", {}), **own.get("data", {})}
        symbols = self._file.get("symbols", [])
        only = options.get("symbol") if symbols and instrument == self._instruments[0] else None
        if only is not None and only.upper() not in map(str.upper, symbols):
            raise PretickError(f"{only} is not one of the pipeline's symbols")
        if symbols and only is None and "symbol" not in own.get("data", {}):
            # The file's data.symbol chooses among its symbols, which are the first instrument's.
            options.pop("symbol", None)
        items = [found for item in (data if isinstance(data, list | tuple) else [data]) for found in _expanded(item)]
        places = [what] if len(items) == 1 else [f"{what}[{i}]" for i in range(len(items))]
        if not items:
            raise PretickError(f"{what} is an empty list")
        opened = [self._item(item, options.get("header"), place) for item, place in zip(items, places, strict=True)]
        paths = [item for item in opened if isinstance(item, Path)]
        if not paths:
            return itertools.chain.from_iterable(item for item in opened if not isinstance(item, Path))
        if len(paths) < len(opened):
            raise PretickError(f"{what} mixes events with recordings or bars: give one kind or the other")
        if instrument is None:
            example = ", ".join(f"{it.name}=..." for it in self._instruments)
            raise PretickError(f"the pipeline has several instruments, so say whose each recording or table is: {example}")
        depth = max(instrument.depth, _LEAST_DEPTH) if instrument.depth > 0 else instrument.depth
        request = {
            "options": options,
            "instrument": {"name": instrument.name, "depth": depth, "columns": instrument.columns},
            "merged": len(self._instruments) > 1,
            "only": only,
            "named": self._named_symbols(),
            "after": None if self._after is None else self._after.get(instrument.name, _UNKNOWN_POSITION),
        }
        shown = {path: place for path, place, item in zip(paths, places, items, strict=True) if not _is_path(item)}
        self._decodings[instrument.name] = Decoding(paths, request, shown, self)
        return self._decodings[instrument.name]

    def _named_symbols(self) -> Json:
        """No more of the file than this, since the request names the events in the cache."""
        instruments = self._file.get("instruments", {})
        own = {name: {"symbol": it["symbol"]} if "symbol" in it else {} for name, it in instruments.items()}
        symbols = self._file.get("symbols", [])
        return {"instruments": own, "symbols": symbols} if symbols or any(own.values()) else {}

    def _item(self, item: Any, header: Sequence[str] | None, what: str) -> Path | Iterator[Events]:
        """Events, or a file to decode."""
        if _is_path(item):
            return _stored_events(Path(item)) if Path(item).suffix == ".events" else Path(item)
        if isinstance(item, np.ndarray) and item.dtype == EVENT:
            return in_pieces(checked_events(item))
        table = as_arrow(item, header, what)
        if holds_events(table):
            return events_in(table, what)
        # As a file, it is read by the same rules as any other.
        path = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="pretick-")), "table.arrow")
        write_table(table, path)
        return path


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _expanded(item: Any) -> list[Any]:
    """A path with `*` or `?` stands for those that fit it, in the order of their names, as on the command line."""
    if not _is_path(item) or os.path.exists(item) or not {"*", "?"} & set(os.fspath(item)):
        return [item]
    if paths := sorted(glob.glob(os.fspath(item).replace("[", "[[]"))):
        return paths
    raise PretickError(f"no file's name fits {item}")


def _stored_events(path: Path) -> Iterator[Events]:
    try:
        size = path.stat().st_size
        if size % EVENT.itemsize:
            raise PretickError(f"{path} is cut short: an event has {EVENT.itemsize} bytes")
        return in_pieces(np.memmap(path, EVENT, "r")) if size else iter(())
    except OSError as error:
        raise PretickError(f"cannot read {path}: {error.strerror}") from error
