"""Collects the rows that a pipeline makes in bulk, and gives them as NumPy's columns or as Arrow's."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrow import ArrowTable, import_arrow
from ._bundle import Json

STATUSES = ("ready", "warming", "gap", "crossed", "stale", "non-finite", "overflow")

# The columns that come before the features. All but the time are float64.
_TIME, _STATUS, _BID, _ASK, _SCORE, _SIDE, _MODEL_EVENTS, _FEATURES = range(8)
_MODEL_RESET = 1
# Blocks grow, so that a short table takes little memory and a long one has few chunks.
_BLOCK_ROWS = (1 << 13, 1 << 20)

Floats = NDArray[np.float64]
Words = NDArray[np.int64]


class Table(NamedTuple):
    """A column for each field of `Signal`. A status is its place in `STATUSES`."""

    time: NDArray[np.int64]
    status: NDArray[np.uint8]
    bid: Floats
    ask: Floats
    score: Floats
    side: NDArray[np.int8]
    features: dict[str, Floats]
    labels: dict[str, Floats]


class Rows:
    """Each value is copied once, into a block that Arrow then uses where it lies."""

    def __init__(self, manifest: Json, label: Callable[[Words], None]) -> None:
        self.count = 0
        self._features: list[str] = manifest["features"]
        self._labels: list[str] = manifest["labels"]
        self._label = label
        self._full: list[Words] = []
        self._block: Words = np.empty((manifest["table"]["columns"], _BLOCK_ROWS[0]), np.int64)
        self._used = 0

    def append(self, written: Words) -> None:
        added = written.shape[1]
        if added == 0:
            return
        columns, room = self._block.shape
        if self._used + added > room:
            self._full.append(self._block[:, : self._used])
            self._block, self._used = np.empty((columns, min(4 * room, _BLOCK_ROWS[1])), np.int64), 0
        self._block[:, self._used : self._used + added] = written
        self._used += added
        self.count += added

    def to_numpy(self) -> Table:
        whole = np.concatenate(self._blocks(), axis=1)
        columns = whole.view(np.float64)
        status, side = columns[_STATUS].astype(np.uint8), columns[_SIDE].astype(np.int8)
        features = dict(zip(self._features, columns[_FEATURES:], strict=False))
        labels = dict(zip(self._labels, self._label_columns(), strict=True))
        return Table(whole[_TIME], status, columns[_BID], columns[_ASK], columns[_SCORE], side, features, labels)

    def to_arrow(self) -> ArrowTable:
        pa = import_arrow()
        blocks, floats = [block.view(np.float64) for block in self._blocks()], pa.float64()

        def column(parts: Iterable[NDArray[np.generic]], kind: object = floats) -> object:
            # `pa.array` would import pandas, which takes longer than most runs.
            return pa.chunked_array([pa.Array.from_buffers(kind, len(part), [None, pa.py_buffer(part)]) for part in parts])

        def small(at: int) -> list[NDArray[np.int8]]:
            return [block[at].astype(np.int8) for block in blocks]

        ends = np.cumsum([0, *map(len, STATUSES)], dtype=np.int32)
        names = pa.StringArray.from_buffers(len(STATUSES), pa.py_buffer(ends), pa.py_buffer("".join(STATUSES).encode()))
        words = pa.dictionary(pa.int8(), pa.string())
        statuses = [pa.DictionaryArray.from_buffers(words, len(it), [None, pa.py_buffer(it)], names) for it in small(_STATUS)]
        restarts = np.packbits(np.concatenate(small(_MODEL_EVENTS)) & _MODEL_RESET, bitorder="little")
        own = {
            "time": column((block[_TIME] for block in blocks), pa.timestamp("ns", "UTC")),
            "status": pa.chunked_array(statuses),
            "restart": pa.Array.from_buffers(pa.bool_(), self.count, [None, pa.py_buffer(restarts)]),
            "bid": column(block[_BID] for block in blocks),
            "ask": column(block[_ASK] for block in blocks),
            "score": column(block[_SCORE] for block in blocks),
            "side": column(small(_SIDE), pa.int8()),
        }
        # A feature may have one of those names, and a model finds it by that.
        columns = {f"signal({name})" if name in self._features else name: values for name, values in own.items()}
        columns |= {name: column(block[at] for block in blocks) for at, name in enumerate(self._features, _FEATURES)}
        columns |= {name: column([values]) for name, values in zip(self._labels, self._label_columns(), strict=True)}
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _blocks(self) -> list[Words]:
        return [*self._full, self._block[:, : self._used]]

    def _label_columns(self) -> Floats:
        """The code labels one table: the times, what it wrote after the features, and room for the labels."""
        blocks, inputs = self._blocks(), _FEATURES + len(self._features)
        first = 1 + len(self._block) - inputs
        table = np.empty((first + len(self._labels), self.count), np.int64)
        np.concatenate([block[_TIME] for block in blocks], out=table[0])
        np.concatenate([block[inputs:] for block in blocks], axis=1, out=table[1:first])
        self._label(table)
        return table[first:].view(np.float64)
