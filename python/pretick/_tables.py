"""Takes NumPy's, pandas', polars' and Arrow's tables, which hold either events or what a file's reader understands."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._arrow import ArrowTable, import_arrow
from ._bundle import PretickError
from ._events import EVENT, EVENTS_TOGETHER, Events

_FIELDS: tuple[str, ...] = EVENT.names or ()
_REQUIRED = ("time", "kind", "flags")
# The reader holds one batch at a time.
_BATCH_ROWS = 1 << 16


def as_arrow(data: Any, header: Sequence[str] | None, what: str) -> ArrowTable:
    pa = import_arrow()
    if isinstance(data, np.ndarray):
        data = _named_columns(data, header, what)
    try:
        if hasattr(data, "reset_index") and hasattr(data, "columns"):
            # An index without a name holds the times, or is only what filtering left of the rows' numbers.
            timed = data.index.dtype.kind == "M"
            data = data.rename_axis("time") if timed and data.index.name is None and "time" not in data else data
            return pa.Table.from_pandas(data, preserve_index=any(name is not None for name in data.index.names))
        if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
            return pa.table(dict(data) if isinstance(data, Mapping) else data)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise PretickError(f"{what} is not a table: {'; '.join(map(str, error.args))}") from error
    hint = "; call collect() on it" if hasattr(data, "collect") else ""
    raise PretickError(
        f"{what} is a {type(data).__name__}{hint}: give a recording's path, a NumPy, pandas, polars or Arrow table, "
        "or a list of those"
    )


def _named_columns(array: Any, header: Sequence[str] | None, what: str) -> dict[str, Any]:
    if array.dtype.names and array.ndim == 1:
        return {name: array[name] for name in array.dtype.names}
    if array.dtype.names:
        raise PretickError(f"{what} has the shape {array.shape}, and records need one axis: call ravel() on it")
    if array.ndim == 2 and array.shape[1] == len(header or ()):
        return dict(zip(header or (), array.T, strict=True))
    raise PretickError(
        f"{what} has the shape {array.shape}, and its columns have no names: give a structured array or a dict of "
        "columns, or list a name for each column in the pipeline's data.header"
    )


def holds_events(table: ArrowTable) -> bool:
    names = set(table.column_names)
    return "kind" in names and ("flags" in names or names <= set(_FIELDS))


def events_in(table: ArrowTable, what: str) -> Iterator[Events]:
    """The columns are checked now, and become records a piece at a time."""
    names = table.column_names
    if faults := [name for name in _FIELDS if names.count(name) > 1 or (name in _REQUIRED and name not in names)]:
        raise PretickError(f"{what} holds events, so it needs one column {faults[0]!r}; it has {', '.join(names)}")
    columns = {name: _event_column(table[name], name, what) for name in _FIELDS if name in names}

    def piece(start: int) -> Events:
        events = np.zeros(min(EVENTS_TOGETHER, table.num_rows - start), EVENT)
        for name, column in columns.items():
            events[name] = column.slice(start, len(events)).to_numpy()
        return events

    return map(piece, range(0, table.num_rows, EVENTS_TOGETHER))


def _event_column(column: Any, name: str, what: str) -> Any:
    pa, is_real = import_arrow(), EVENT[name].kind == "f"
    where, kind = f"{what}: the column {name!r}", column.type
    if not is_real and column.null_count:
        raise PretickError(f"{where} has no value in row {column.is_null().index(True).as_py() + 1}")
    try:
        if name == "time" and pa.types.is_timestamp(kind):
            return column.cast(pa.timestamp("ns", kind.tz)).cast(pa.int64())
        if pa.types.is_integer(kind) or (is_real and pa.types.is_floating(kind)):
            return column.cast(pa.from_numpy_dtype(EVENT[name]))
    except pa.ArrowException as error:
        raise PretickError(f"{where} does not fit {EVENT[name]}: {error}") from error
    wanted = "timestamps, or whole nanoseconds since 1970" if name == "time" else "numbers" if is_real else "whole numbers"
    raise PretickError(f"{where} has the type {kind}, and must hold {wanted}")


def write_table(table: ArrowTable, path: Path) -> None:
    pa = import_arrow()
    # A file has one dictionary for each column, and a table one for each chunk.
    table = table.unify_dictionaries()
    with pa.ipc.new_file(str(path), table.schema) as file:
        file.write_table(table, _BATCH_ROWS)
