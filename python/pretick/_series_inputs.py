"""Takes arrays, tensors and tables as series of rows, and converts only the rows that a call is about to read."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._bundle import Json, PretickError
from ._feature_columns import feature_columns
from ._ports import check_names

Array = NDArray[Any]


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(extent for extent in shape if extent != 1)


def _numbers(what: str, values: Any) -> Array:
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise PretickError(f"{what} has masked values: fill them first")
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        raise PretickError(f"{what} is not an array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise PretickError(f"{what} must hold numbers, not {array.dtype}")
    return array


def _convert(what: str, values: Array, target: Array) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        target[...] = values
    if target.dtype.kind != "f" and not np.array_equal(target, values):
        raise PretickError(f"{what} must be {target.dtype}, which cannot hold these values exactly")


def _headings(table: Any) -> Sequence[Any] | None:
    """Of an Arrow, pandas or polars table, or of a structured array."""
    if isinstance(table, np.ndarray):
        headings = table.dtype.names
    else:
        headings = table.column_names if hasattr(table, "column_names") else getattr(table, "columns", None)
    return None if headings is None else list(headings)


class Input:
    """One of a model's inputs, as a row of a series."""

    def __init__(self, port: Json, window: int) -> None:
        self.name: str = port["name"]
        self.kind: str = port.get("role", {"kind": "tick"})["kind"]
        self.dtype = np.dtype(port["dtype"])
        self.shape = _squeezed(port["dims"])
        self.size = math.prod(self.shape)
        self.row_bytes = self.size * self.dtype.itemsize
        self.features: Json | None = None
        self._window = window

    def read(self, values: Any) -> "Array | Converted":
        """An array that is returned lies as the code reads it."""
        if type(values) is not np.ndarray or values.dtype is not self.dtype or values.shape[1:] != self.shape:
            headings = _headings(values)
            if headings is not None:
                return self._read_table(values, headings)
            values = self._as_rows(_numbers(f"input {self.name!r}", values))
        elif not values.ndim:
            values = self._as_rows(values)
        array: Array = values
        if array.dtype == self.dtype and array.flags.c_contiguous:
            return array
        return Converted(self, len(array), [(f"input {self.name!r}", array)])

    def _as_rows(self, array: Array) -> Array:
        if self.kind == "early" and _squeezed(array.shape) in (self.shape, (self.size,)):
            return array.reshape(1, *self.shape)
        if not array.ndim or _squeezed(array.shape[1:]) not in (self.shape, (self.size,)):
            raise self._shape_error(array.shape)
        return array

    def _shape_error(self, shape: tuple[int, ...]) -> PretickError:
        wanted = ", ".join(map(str, ("n", *self.shape))) + ("" if self.shape else ",")
        hint = ""
        if self.kind == "window" and len(shape) > 1 and math.prod(shape[1:]) == self._window * self.size:
            hint = f": give the series itself, and the model forms its windows of {self._window} rows"
        elif _squeezed(shape) == self.shape:
            hint = ": give one row as row[None]"
        return PretickError(f"input {self.name!r} takes n rows, with the shape ({wanted}), not {shape}{hint}")

    def _read_table(self, table: Any, headings: Sequence[Any]) -> "Converted":
        places: Sequence[int] = range(len(headings))
        # pandas numbers the columns of a table that was given no names.
        if self.features and list(headings) != list(places):
            names, spelling = tuple(self.features["names"]), self.features["spelling"]
            places = feature_columns(names, spelling, tuple(map(str, headings)))
        if len(places) != self.size:
            raise self._shape_error((len(table), len(places)))
        columns = []
        for place in places:
            what = f"column {headings[place]!r}"
            if hasattr(table, "iloc"):
                column = table.iloc[:, place].array
            else:
                column = table.column(place) if hasattr(table, "column_names") else table[headings[place]]
            # A library may have trained on the categories' codes, which their values would silently replace.
            if hasattr(column, "categories") or hasattr(getattr(column, "type", None), "index_type"):
                raise PretickError(f"{what} is categorical: give the numbers that the model was trained on")
            if _numbers(what, column[:1]).ndim != 1:
                raise PretickError(f"{what} must hold one number in each row")
            columns.append((what, column))
        return Converted(self, len(table), columns)


class Converted:
    """Rows of another type or order: one array, or a table's columns. Each slice overwrites the last."""

    def __init__(self, port: Input, rows: int, parts: Sequence[tuple[str, Any]]) -> None:
        self._port = port
        self._rows = rows
        self._parts = parts
        self._buffer: Array = np.empty((0, port.size), port.dtype)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: slice) -> Array:
        count = len(range(self._rows)[rows])
        if len(self._buffer) < count:
            self._buffer = np.empty((count, self._port.size), self._port.dtype)
        chunk = self._buffer[:count]
        for place, (what, part) in enumerate(self._parts):
            values = _numbers(what, part[rows])
            _convert(what, values, chunk[:, place] if len(self._parts) > 1 else chunk.reshape(values.shape))
        return chunk


# For each input that was given. An early input with one row has that value for all.
Series = dict[Input, Array | Converted]


class SeriesReader:
    """Checks what a user gives to `method`."""

    def __init__(self, method: str, manifest: Json) -> None:
        layout = manifest.get("stream")
        self.window = max(1, layout["report"]["windowRows"]) if layout else 1
        self.inputs = [Input(port, self.window) for port in (layout or manifest)["inputs"]]
        self._method = method
        self._taken = {port.name: port for port in self.inputs if port.kind != "state"}
        self._arriving = [port for port in self._taken.values() if port.kind != "early"]
        self._is_plain = len(self._taken) == len(self._arriving) == 1
        features = manifest.get("features")
        named = [port for port in self._arriving if features and port.size == len(features["names"])]
        if len(named) == 1:
            named[0].features = features

    def read(self, values: Any, needs_early: bool) -> tuple[int, Series]:
        """Also returns the number of rows."""
        if self._is_plain and type(values) is np.ndarray:
            port = self._arriving[0]
            only = port.read(values)
            return len(only), {port: only}
        if not self._arriving:
            raise PretickError(f"{self._method}() goes through the rows of a model's inputs, and this model has none")
        first = self._arriving[0]
        if len(self._arriving) == 1 and not isinstance(values, Mapping):
            values = {first.name: values}
        given = values if isinstance(values, Mapping) else ()
        wanted = {name: port for name, port in self._taken.items() if needs_early or port.kind != "early" or name in given}
        check_names(self._method, values, wanted, partial=False)
        series = {port: port.read(values[name]) for name, port in wanted.items()}
        count = len(series[first])
        for port, rows in series.items():
            if len(rows) != count and (port.kind != "early" or len(rows) != 1):
                hint = ": an early input has as many, or one value for all" if port.kind == "early" else ""
                raise PretickError(f"input {first.name!r} has {count} rows, but input {port.name!r} has {len(rows)}{hint}")
        return count, series
