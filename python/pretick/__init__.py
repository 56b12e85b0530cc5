"""Runs the bundles that `pretick build` writes, on NumPy arrays, with the same machine code as in Node."""

from ._bundle import PretickError
from ._events import EVENT, EventFlag, EventKind
from ._model import Model, Session, Stream, TickStatus, load
from ._pipeline import Pipeline, load_pipeline
from ._pipeline_host import EventError, Instrument, Signal
from ._ports import TensorInfo
from ._rows import STATUSES, Table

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
