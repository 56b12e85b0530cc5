"""Runs the bundles that `pretick build` writes, on NumPy arrays, with the same machine code as in Node."""

from ._bundle import PretickError
from ._events import EVENT, EventFlag, EventKind
from ._model import Model, Session, Stream, TickStatus, load
from ._pipeline import (
    STATUSES,
    EventError,
    Instrument,
    Pipeline,
    Signal,
    Table,
    load_pipeline,
)
from ._ports import TensorInfo

__all__ = [
    "EVENT",
    "STATUSES",
    "EventError",
    "EventFlag",
    "EventKind",
    "Instrument",
    "Model",
    "Pipeline",
    "PretickError",
    "Session",
    "Signal",
    "Stream",
    "Table",
    "TensorInfo",
    "TickStatus",
    "load",
    "load_pipeline",
]
