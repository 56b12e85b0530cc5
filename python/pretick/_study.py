"""Replay's study. src/market/replay does the trading; this hands over the data, and turns the answers into tables."""

import json
import re
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrow import ArrowTable, import_arrow
from ._bundle import Json, PretickError
from ._compiler import run_module
from ._events import Events
from ._pipeline_data import Sources
from ._rows import STATUSES
from ._tables import as_arrow

_MODULE = "cli/study/python.js"
# Earlier than March 1973, a count is more likely of seconds, milliseconds or microseconds.
_LEAST_NANOSECONDS = 10**17


class Study(NamedTuple):
    """`results` has a row for each threshold and latency, and `trades` has the trades of them all."""

    results: ArrowTable
    trades: ArrowTable
    ticks: int
    service_ns: float
    resolution_ns: float


def study_scores(
    table: object,
    scores: ArrayLike | None = None,
    *,
    latencies: Iterable[str] | None = None,
    thresholds: Iterable[float] | None = None,
    service: str | None = None,
    execution: Mapping[str, str | float] | None = None,
    stale_after: str | None = None,
) -> Study:
    """Trades scores on a table's best prices, at each threshold and latency.

    `table` is an Arrow table, a DataFrame or a dict of arrays, with `time`, `bid`, `ask` and perhaps `status`.
    `scores` has one for each row, and is by default the column `score`.
    """
    rows = as_arrow(table, None, "the table")
    columns = {
        "time": _nanoseconds(rows),
        "bid": _numbers(rows, "bid"),
        "ask": _numbers(rows, "ask"),
        "score": _numbers(rows, "score") if scores is None else _one_for_each(rows.num_rows, scores),
        "status": _statuses(rows),
    }
    options = study_options(latencies, thresholds, service, execution=execution and dict(execution), staleAfter=stale_after)
    with tempfile.TemporaryDirectory(prefix="pretick-") as folder:
        return _study(folder, {name: _write(folder, name, [values]) for name, values in columns.items()}, options)


def study_pipeline(
    bundle: bytes, start: bytes | None, sources: Sources, events: Iterable[Events], traded: str, options: Json
) -> Study:
    """`events` come from `sources`, and `traded` names the first instrument."""
    with tempfile.TemporaryDirectory(prefix="pretick-") as folder:
        data: Json = {"bundle": _write(folder, "pipeline.ptk", [bundle]), "events": _write(folder, "events", events)}
        data["market"] = json.loads(sources.positions.get(traded, "{}")).get("market", {})
        if start is not None:
            data["start"] = _write(folder, "start", [start])
        return _study(folder, data, options)


def study_options(
    latencies: Iterable[str] | None, thresholds: Iterable[float] | None, service: str | None, **others: object
) -> Json:
    options = {"service": service, **others}
    if latencies is not None:
        options["latencies"] = [latencies] if isinstance(latencies, str) else [str(each) for each in latencies]
    if thresholds is not None:
        options["thresholds"] = [float(each) for each in thresholds] if np.iterable(thresholds) else [thresholds]
    return {key: value for key, value in options.items() if value is not None}


def _write(folder: str, name: str, pieces: Iterable[bytes | NDArray[Any]]) -> str:
    with Path(folder, name).open("wb") as file:
        file.writelines(piece if isinstance(piece, bytes) else piece.tobytes() for piece in pieces)
        return file.name


def _study(folder: str, data: Json, options: Json) -> Study:
    pa, path = import_arrow(), Path(folder, "trades.arrow")
    try:
        request = json.dumps({"data": data, "options": options, "trades": str(path)}, default=float, allow_nan=False)
    except (TypeError, ValueError):
        raise PretickError(f"the study's options must be texts and finite numbers: {options}") from None
    study = json.loads(run_module(_MODULE, stdin=request.encode()))
    for warning in study.get("warnings", ()):
        warnings.warn(warning, stacklevel=4)

    trades = pa.ipc.open_file(path.read_bytes()).read_all()
    trades = trades.rename_columns([name.removesuffix("_ns") for name in trades.column_names])
    types = {"latency": pa.string(), "time": pa.timestamp("ns", "UTC"), "fill_time": pa.timestamp("ns", "UTC")}
    trades = trades.cast(pa.schema([(field.name, types.get(field.name, field.type)) for field in trades.schema]))
    rows = [_flat(result) for result in study["sweep"] or study.get("latencies", ())]
    if not rows:
        raise PretickError("there is nothing to study: it takes a model's scores, and at least one latency and threshold")
    results = pa.Table.from_pylist(rows, pa.schema([(name, _type_of(name)) for name in rows[0]]))
    return Study(results, trades, study["ticks"], study["serviceNs"], study["resolutionNs"] or np.inf)


def _flat(result: Json, prefix: str = "") -> dict[str, Any]:
    """`edgeBpInterval` becomes `edge_bp_low` and `edge_bp_high`, and the baseline's `edgeBp` becomes `baseline_edge_bp`."""
    row: dict[str, Any] = {}
    for key, value in result.items():
        name = prefix + ("latency" if key == "label" else re.sub("(?=[A-Z])", "_", key).lower())
        if isinstance(value, dict):
            row |= _flat(value, f"{name}_")
        elif name.endswith("_interval"):
            row[name.replace("_interval", "_low")], row[name.replace("_interval", "_high")] = value or (None, None)
        else:
            row[name] = value
    return row


def _type_of(name: str) -> str:
    """JSON does not tell whole floats from integers, and a column may be all null."""
    types = {"latency": "string", "resolved": "bool", "signals": "int64", "trades": "int64", "unvalued": "int64"}
    return types.get(name.removeprefix("baseline_"), "float64")


def _column(table: ArrowTable, name: str) -> Any:
    # In a pipeline's table, a feature may have taken the plain name.
    if f"signal({name})" in table.column_names:
        return table[f"signal({name})"]
    if name not in table.column_names:
        raise PretickError(f"the table has no column {name}, only {', '.join(table.column_names)}")
    return table[name]


def _numbers(table: ArrowTable, name: str) -> NDArray[np.float64]:
    column = _column(table, name)
    try:
        return np.asarray(column.cast("float64").to_numpy(), np.float64)
    except (ValueError, NotImplementedError):
        raise PretickError(f"the column {name} must hold numbers, not {column.type}") from None


def _one_for_each(rows: int, scores: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(scores, np.float64)
    if values.shape[:1] != (rows,) or values.size != rows:
        raise PretickError(
            f"the table has {rows} rows, and the scores have the shape {values.shape}: give one for each row. "
            "A window's score belongs to its last row"
        )
    return values.ravel()


def _nanoseconds(table: ArrowTable) -> NDArray[np.int64]:
    pa = import_arrow()
    column = _column(table, "time")
    if column.null_count:
        raise PretickError(f"time has no value in {column.null_count} rows")
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return np.asarray(column.to_numpy(), "datetime64[ns]").view(np.int64)
    if not pa.types.is_integer(column.type):
        raise PretickError(f"time must hold timestamps, or whole nanoseconds since 1970, not {column.type}")
    times = np.asarray(column.to_numpy(), np.int64)
    if times.size and times[0] < _LEAST_NANOSECONDS:
        raise PretickError(f"time starts at {times[0]}, which is too small for nanoseconds since 1970: make it a timestamp")
    return times


def _statuses(table: ArrowTable) -> NDArray[np.float64]:
    """As places in `STATUSES`."""
    pa = import_arrow()
    if "status" not in table.column_names:
        return np.zeros(table.num_rows)
    column = _column(table, "status")
    if pa.types.is_integer(column.type):
        return _numbers(table, "status")
    return np.concatenate([np.empty(0), *map(_places_of, column.chunks)])


def _places_of(chunk: Any) -> NDArray[np.float64]:
    # Arrow cannot decode the dictionaries that polars makes, so their words are looked up here.
    words = chunk if hasattr(chunk, "dictionary") else chunk.cast("large_string").dictionary_encode()
    names, indices = [*words.dictionary.to_pylist(), None], words.indices.cast("int64").fill_null(-1).to_numpy()
    places = np.array([STATUSES.index(name) if name in STATUSES else -1 for name in names], np.float64)[indices]
    if (places < 0).any():
        name = names[indices[places.argmin()]]
        raise PretickError(f"status is {name!r}, not one of {', '.join(STATUSES)}: drop the column if it is your own")
    return np.asarray(places)
