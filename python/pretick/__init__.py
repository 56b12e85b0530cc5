"""Compiles trained models and pipelines to native code, and runs the same code as Node and C do."""

from ._bundle import PretickError
from ._check import MismatchError
from ._compile import compile
from ._events import EVENT, EventFlag, EventKind
from ._explanation import Explanation
from ._model import Model, Session, Stream, TickStatus, load
from ._pipeline import Pipeline, load_pipeline
from ._pipeline_host import EventError, Instrument, Signal
from ._ports import TensorInfo
from ._ring import EVERY_SYMBOL, RING_SIGNAL, EventRing, RingSignal, SignalRing
from ._rows import STATUSES, Table
from ._study import Study, study_scores

explain = Model.explain
quantize = Model.quantize
save = Model.save

__all__ = [
    "EVENT",
    "EVERY_SYMBOL",
    "RING_SIGNAL",
    "STATUSES",
    "EventError",
    "EventFlag",
    "EventKind",
    "EventRing",
    "Explanation",
    "Instrument",
    "MismatchError",
    "Model",
    "Pipeline",
    "PretickError",
    "RingSignal",
    "Session",
    "Signal",
    "SignalRing",
    "Stream",
    "Study",
    "Table",
    "TensorInfo",
    "TickStatus",
    "compile",
    "explain",
    "load",
    "load_pipeline",
    "quantize",
    "save",
    "study_scores",
]
