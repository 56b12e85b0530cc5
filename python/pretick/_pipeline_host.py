"""A host of a pipeline's code. src/runtime/pipeline-manifest.ts says what each entry point and cell means."""

import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ._bundle import Json, PretickError
from ._events import Events, checked_events, in_pieces
from ._model import MORE_TO_PREPARE, Session, Stream, step_entry
from ._native import Executable, Memory, allocate
from ._ports import Values
from ._rows import STATUSES, Floats, Rows, Table, Words

_NO_ROW = -1
_SESSION = 1
_STREAM = 2
_SIGNAL = struct.Struct("<qqdddq")


class Signal(NamedTuple):
    """One row. Unless its status is "ready", the score is NaN and the side is 0."""

    time: int
    status: str
    bid: float
    ask: float
    score: float
    side: int
    features: Floats


class EventError(PretickError):
    """The event at `index` failed. `rows` is what the call would have returned until then. No later event was taken."""

    def __init__(self, cause: object, index: int, rows: Any) -> None:
        super().__init__(cause, index, rows)
        self.index = index
        self.rows = rows

    def __str__(self) -> str:
        return f"event {self.index}: {self.args[0]}"


class Instrument(NamedTuple):
    """What the features read of it. An event numbers instruments and columns by their places."""

    name: str
    depth: int
    columns: tuple[str, ...]


class PipelineHost:
    """Books, statuses, features and model, from events to signals."""

    def __init__(self, code: Executable, model: Executable | None, score: Json | None) -> None:
        manifest = self._manifest = code.manifest
        self.instruments = tuple(Instrument(it["name"], it["depth"], tuple(it["columns"])) for it in manifest["instruments"])
        self.features: tuple[str, ...] = tuple(manifest["features"])
        self.labels: tuple[str, ...] = tuple(manifest["labels"])
        self.instruction_set: str = manifest["machine"]["instructionSet"]
        self._code = code
        self._failures: list[str] = manifest["failures"] + (model.manifest["failures"] if model else [])
        self._memory = allocate(manifest["memoryBytes"])
        self._words = self._memory.view(np.int64)
        self._cells = {name: offset // 8 for name, offset in manifest["cells"].items()}
        self._row = self._memory[manifest["row"] :][: 8 * len(self.features)].view(np.float64)
        self._lock = threading.Lock()
        # Where each instrument's decoder stood after the last event. Nobody knows that of a caller's own events.
        self._positions: dict[str, str] = {}
        self._reset, self._tick, self._prepare, self._prepare_step, self._settle, self._list_spans = (
            code.bind(f"pipeline_{name}", self._memory, self._failures)
            for name in ("reset", "tick", "prepare", "prepare_step", "settle", "spans")
        )
        self._run = code.bind("pipeline_run", self._memory, self._failures, unlocked=True)
        self._reset()
        self._scorer = self._bind_model(model, score) if model and score else None
        self._stream = self._scorer if isinstance(self._scorer, Stream) else None

    def process(self, events: Events) -> Table:
        """Takes many events, and returns their rows. A label is NaN where its future lies past the last of them."""
        events, rows = checked_events(events), self._new_rows()
        with self._alone():
            self._tabulate(in_pieces(events), rows.append, rows.to_numpy)
        return rows.to_numpy()

    def tick(self, events: Events) -> list[Signal]:
        """Takes a message's events, and returns its rows: one, or under `sample` any number."""
        events, signals = checked_events(events), []
        with self._alone():
            self._require_early_inputs()
            self._give(events)
            try:
                while self._tick() != _NO_ROW:
                    time, status, bid, ask, score, side = _SIGNAL.unpack_from(self._memory.data, 8 * self._cells["time"])
                    signals.append(Signal(time, STATUSES[status], bid, ask, score, side, self._row.copy()))
            except PretickError as error:
                raise EventError(error, self._last_event(), signals) from None
        return signals

    def prepare(self) -> None:
        """Does the model's work for the next row."""
        with self._alone():
            self._require_early_inputs()
            self._prepare()

    def prepare_step(self) -> bool:
        """Does one short slice of that work, and tells whether more is left."""
        with self._alone():
            self._require_early_inputs()
            return self._prepare_step() == MORE_TO_PREPARE

    def set(self, values: Values) -> None:
        """Gives some or all of the model's early inputs their values."""
        if self._stream is None:
            raise PretickError("this pipeline's model has no early inputs")
        with self._alone():
            self._settle()
            self._stream.set(values)

    def status_of(self, instrument: str) -> str:
        """An instrument's own status on the last row."""
        offsets = {it["name"]: it["status"] for it in self._manifest["instruments"]}
        if instrument not in offsets:
            raise PretickError(f"the pipeline has no instrument {instrument!r}, only {', '.join(map(repr, offsets))}")
        return STATUSES[int(self._words[offsets[instrument] // 8])]

    def _save_state(self) -> list[bytes]:
        """The parts of a snapshot."""
        return [b"".join(span.tobytes() for span in self._spans()), self._stream.snapshot() if self._stream else b""]

    def _load_state(self, parts: Sequence[bytes]) -> None:
        offset, size = self._manifest["spans"]["first"]
        if len(parts) != 2 or len(parts[0]) < size or bool(parts[1]) != (self._stream is not None):
            raise PretickError("this snapshot is of a pipeline with another model")
        state = np.frombuffer(parts[0], np.uint8)
        self._settle()
        if self._stream:
            self._stream.restore(parts[1])
        self._memory[offset : offset + size] = state[:size]
        spans = self._spans()
        if sum(span.size for span in spans) != state.size:
            self._reset()
            raise PretickError("this snapshot is damaged: the pipeline has started again")
        for span in spans:
            span[:], state = state[: span.size], state[span.size :]

    def _tabulate(self, pieces: Iterable[Events], take: Callable[[Words], object], so_far: Callable[[], object]) -> None:
        """Hands over the code's own table each time that it is full. An `EventError` carries the rows `so_far`."""
        layout, words, count = self._manifest["table"], self._words, self._cells["tableRows"]
        shape, strides = (layout["columns"], layout["rows"]), (8 * layout["stride"], 8)
        written: Words = np.ndarray(shape, np.int64, self._memory.data, layout["offset"], strides)
        self._require_early_inputs()
        words[count] = taken = 0
        for events in pieces:
            self._give(events)
            try:
                while self._run() != _NO_ROW:
                    take(written[:, : words[count]])
                    words[count] = 0
            except PretickError as error:
                take(written[:, : words[count]])
                raise EventError(error, taken + self._last_event(), so_far()) from None
            taken += len(events)
        take(written[:, : words[count]])

    def _new_rows(self) -> Rows:
        return Rows(self._manifest, self._label)

    def _bind_model(self, model: Executable, score: Json) -> Session | Stream:
        layout = model.manifest.get("stream")
        scorer = Stream(model, layout) if layout else Session(model)
        renamed = {"prepareStep": step_entry(layout)} if layout else {"tick": "run"}
        for name, offset in self._manifest["modelCalls"].items():
            if layout or name == "tick":
                self._words[offset // 8 :][:3] = model.addresses(renamed.get(name, name), scorer._memory)
        row, output = scorer.inputs[score["input"]], scorer.outputs[score["output"]]
        minus = score.get("minus")
        self._write(
            self._words,
            modelKind=_STREAM if layout else _SESSION,
            modelInput=row.ctypes.data,
            modelInputBytes=row.itemsize,
            modelScore=output.ctypes.data + score["index"] * output.itemsize,
            modelMinus=0 if minus is None else output.ctypes.data + minus * output.itemsize,
            modelOutputBytes=output.itemsize,
        )
        self._words.view(np.float64)[self._cells["threshold"]] = score["threshold"]
        return scorer

    def _alone(self) -> AbstractContextManager[bool]:
        """`process` and `run` let other threads run, and a call of theirs would wreck the memory under it."""
        if self._lock.locked():
            raise PretickError("this pipeline is in use in another thread: load one for each")
        return self._lock

    def _require_early_inputs(self) -> None:
        if self._stream and self._stream._unset:
            raise self._stream._unset_error()

    def _write(self, words: Words, **cells: int) -> None:
        for name, value in cells.items():
            words[self._cells[name]] = value

    def _give(self, events: Events) -> None:
        self._positions = {}
        self._write(self._words, events=events.ctypes.data, eventCount=len(events), eventIndex=0)

    def _last_event(self) -> int:
        return int(self._words[self._cells["eventIndex"]]) - 1

    def _label(self, table: Words) -> None:
        memory, rows = allocate(self._manifest["labelBytes"]), table.shape[1]
        self._write(memory.view(np.int64), labelTable=table.ctypes.data, labelStride=rows, labelRows=rows)
        self._code.bind("pipeline_label", memory, unlocked=True)()

    def _spans(self) -> list[Memory]:
        self._list_spans()
        words = self._words[self._manifest["spans"]["offset"] // 8 :][: 2 * self._words[self._cells["spanCount"]]]
        return [self._memory[offset : offset + size] for offset, size in words.reshape(-1, 2)]
