"""`Model.predict` and `Stream.run`: any number of rows, in native calls that are short enough to be interrupted."""

import struct
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ._bundle import Json, PretickError
from ._native import Executable, Memory, address_of, allocate
from ._progress import Progress
from ._series_inputs import Array, Converted, Input, Series, SeriesReader

if TYPE_CHECKING:
    from ._model import Model, Stream

MAX_THREADS = 256
CALL_SECONDS = 0.05
# A call starts afresh on the rows before its first window, so it may take longer while that is a large part of it.
LONGEST_CALL_WINDOWS = 32
LONGEST_CALL_SECONDS = 0.5
# For each thread. Converted rows should still be in the cache when they are read.
CHUNK_BYTES = 1 << 20

# Computes the answers from `first` up to `end`. It is called on consecutive ranges.
_AnswerRange = Callable[[int, int], None]


def _at_row(row: int, message: object) -> PretickError:
    return PretickError(f"at row {row} (from 0): {message}")


def _row_of(series: Series, row: int, early: bool) -> dict[str, Array]:
    wanted = ((port, rows) for port, rows in series.items() if (port.kind == "early") == early)
    return {port.name: (rows[row : row + 1] if len(rows) > 1 else rows[:1]).reshape(-1) for port, rows in wanted}


def _tick(stream: "Stream", series: Series, row: int) -> Any:
    early = _row_of(series, row, early=True)
    if early:
        stream.set(early)
    stream.prepare()
    stream.tick(_row_of(series, row, early=False))
    return stream.outputs


def _row_by_row(answer: Callable[[int], Any], answers: dict[str, Array], lead: int = 0) -> _AnswerRange:
    """For code that cannot loop over rows by itself."""

    def answer_range(first: int, end: int) -> None:
        for index in range(first, end):
            try:
                outputs = answer(index + lead)
            except PretickError as error:
                raise _at_row(index + lead, error) from None
            for name, array in answers.items():
                array[index] = outputs[name].reshape(array.shape[1:])

    return answer_range


class _Loop:
    """An entry point that loops over rows, with its table and memory: see SERIES_ENTRIES in src/runtime/manifest.ts."""

    def __init__(self, executable: Executable, entry: str, inputs: list[Input], memory: Memory, lead: int = 0) -> None:
        self.memory = memory
        self._executable = executable
        self._inputs = inputs
        self._lead = lead
        self._memory_address = memory.ctypes.data
        self._fields = struct.Struct(f"{5 + 2 * len(inputs) + len(executable.manifest['outputs'])}q")
        self._table = bytearray(self._fields.size)
        self._call = executable.bind(entry, np.frombuffer(self._table, np.uint8), unlocked=True)

    def answer(self, series: Series, answers: dict[str, Array], threads: int, first: int, end: int) -> None:
        count = end - first
        fields = [count + self._lead, 0, count, threads, self._memory_address]
        for port in self._inputs:
            rows = series.get(port)
            if rows is None:
                fields += (0, 0)
            elif len(rows) == 1 and port.kind == "early":
                fields += (address_of(rows[:1]), 0)
            else:
                fields += (address_of(rows[first : end + self._lead]), port.row_bytes)
        for array in answers.values():
            fields.append(address_of(array[first:] if first else array))
        self._fields.pack_into(self._table, 0, *fields)
        code = self._executable.borrow()
        try:
            self._call()
        except PretickError as error:
            self._executable.require_loaded()
            raise _at_row(first + self._fields.unpack(self._table)[1] + self._lead, error) from None
        finally:
            del code


class _Driver:
    """Makes the arrays for the answers, and cuts a series into calls."""

    def __init__(self, executable: Executable, method: str, block_rows: int = 1) -> None:
        self._executable = executable
        self._reader = SeriesReader(method, executable.manifest)
        self._outputs = [
            (port["name"], tuple(port["dims"][port["dims"][:1] == [1] :]), np.dtype(port["dtype"]))
            for port in executable.manifest["outputs"]
        ]
        self._block_rows = block_rows
        # How many blocks a thread does in one call, as last measured.
        self._pace = 1

    def _allocate(self, count: int) -> dict[str, Array]:
        answers = {}
        for name, shape, dtype in self._outputs:
            answers[name] = np.empty((count, *shape), dtype)
        return answers

    def _drive(self, answer: _AnswerRange, series: Series, total: int, threads: int = 1) -> None:
        unit = self._block_rows * threads
        long_enough = LONGEST_CALL_WINDOWS * self._reader.window
        converted = sum(port.row_bytes for port, rows in series.items() if isinstance(rows, Converted))
        most = max(CHUNK_BYTES // converted, long_enough) // self._block_rows + 1 if converted else total
        done = 0
        with Progress("scoring", total) as progress:
            while done < total:
                blocks = min(self._pace, most)
                start, end = perf_counter(), min(total, done + blocks * unit)
                answer(done, end)
                seconds = max(perf_counter() - start, 1e-9)
                longest = LONGEST_CALL_SECONDS if blocks * self._block_rows < long_enough else CALL_SECONDS
                if end - done == blocks * unit:
                    self._pace = max(1, round(blocks * min(8, longest / seconds)))
                done = end
                progress.update(done)

    def _unwrapped(self, answers: dict[str, Array]) -> Any:
        return answers if len(answers) > 1 else answers[self._outputs[0][0]]


class StreamRunner(_Driver):
    def __init__(self, executable: Executable, layout: Json, memory: Memory) -> None:
        super().__init__(executable, "run")
        self._loop = _Loop(executable, "run_rows", self._reader.inputs, memory) if layout.get("runsRows") else None

    def run(self, stream: "Stream", rows: Any) -> Any:
        self._executable.require_loaded()
        total, series = self._reader.read(rows, needs_early=False)
        answers = self._allocate(total)
        if total:
            self._check_exactness(series)
            early = _row_of(series, 0, early=True) if len(series) > 1 else None
            if early:
                stream.set(early)
            stream.require_early_inputs()
            loop = self._loop
            if loop is None:
                self._drive(_row_by_row(lambda row: _tick(stream, series, row), answers), series, total)
            elif total == 1:
                loop.answer(series, answers, 1, 0, 1)
            else:
                self._drive(lambda first, end: loop.answer(series, answers, 1, first, end), series, total)
        return self._unwrapped(answers)

    @staticmethod
    def _check_exactness(series: Series) -> None:
        """Converting to integers can fail, and must do so before the stream has taken any row."""
        for port, rows in series.items():
            if isinstance(rows, Converted) and port.dtype.kind != "f":
                count = CHUNK_BYTES // max(1, port.row_bytes) + 1
                for first in range(0, len(rows), count):
                    rows[first : first + count]


class Predictor(_Driver):
    def __init__(self, executable: Executable) -> None:
        manifest = executable.manifest
        self._blocks: Json | None = manifest.get("series")
        super().__init__(executable, "predict", self._blocks["blockRows"] if self._blocks else 1)
        self._threads: int = manifest["threads"]
        self._refusal: str | None = manifest.get("seriesRefusal")
        self._layout: Json | None = manifest.get("stream")
        # Each call takes one out, so several Python threads can predict at once.
        self._idle: list[_Loop] = []

    def predict(self, model: "Model", rows: Any, threads: int | None) -> Any:
        self._executable.require_loaded()
        if self._refusal:
            raise PretickError(self._refusal)
        if threads is None:
            threads = self._threads
        elif isinstance(threads, bool) or not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_THREADS:
            raise PretickError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        count, series = self._reader.read(rows, needs_early=True)
        if self._layout and not self._layout["logs"]:
            return model.create_stream().run(rows)
        total = count - self._reader.window + 1
        answers = self._allocate(max(0, total))
        if total > 0 and self._blocks:
            self._answer_in_blocks(series, answers, total, int(threads), self._blocks["threadBytes"])
        elif total > 0:
            self._drive(self._one_at_a_time(model, series, answers), series, total)
        return self._unwrapped(answers)

    def _answer_in_blocks(self, series: Series, answers: dict[str, Array], total: int, threads: int, size: int) -> None:
        try:
            loop = self._idle.pop()
        except IndexError:
            loop = self._new_loop(threads * size)
        if len(loop.memory) < threads * size:
            loop = self._new_loop(threads * size)
        if total <= self._block_rows:
            loop.answer(series, answers, threads, 0, total)
        else:
            self._drive(lambda first, end: loop.answer(series, answers, threads, first, end), series, total, threads)
        self._idle.append(loop)

    def _new_loop(self, size: int) -> _Loop:
        return _Loop(self._executable, "predict", self._reader.inputs, allocate(size), self._reader.window - 1)

    def _one_at_a_time(self, model: "Model", series: Series, answers: dict[str, Array]) -> _AnswerRange:
        if not self._layout:
            session = model.create_session()
            return _row_by_row(lambda row: session.run(_row_of(series, row, early=False)), answers)
        stream, lead = model.create_stream(), self._reader.window - 1
        for row in range(lead):
            stream.push(_row_of(series, row, early=False))
        return _row_by_row(lambda row: _tick(stream, series, row), answers, lead)
