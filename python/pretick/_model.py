import os
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from ._bundle import Artifact, Json, PretickError, bytes_of, read_bundle
from ._explanation import Explanation, explain_manifest
from ._native import Executable, allocate
from ._ports import Arrays, Values, copy_all, describe, quote_names, views_of
from ._rebuilding import quantize_source, refuse_other_ending, replace_file
from ._series import Predictor, StreamRunner
from ._snapshot import decode_snapshot, encode_snapshot
from ._source import FilePath, Source, as_list, call

TickStatus = Literal["ready", "warming", "rejected"]
_STATUSES: dict[int, TickStatus] = {0: "ready", -1: "warming", -2: "rejected"}
MORE_TO_PREPARE = -4


def step_entry(layout: Json) -> str:
    """The entry point that does one slice of a stream's preparing. The code of version 0.1.0 prepares in one step."""
    return "prepare_step" if layout.get("sliced") else "prepare"


class _Bound:
    """Arrays over the memory that the native code reads and writes. They can be written into, but not replaced."""

    # Set where a user's call made it, for pickling.
    _model: "Model"

    def __init__(self, executable: Executable, layout: Json, inputs: Sequence[Json]) -> None:
        self._memory = allocate(layout["memoryBytes"])
        self._inputs = views_of(self._memory, inputs)
        self._outputs = MappingProxyType(views_of(self._memory, layout["outputs"]))
        self._executable = executable

    @property
    def inputs(self) -> Arrays:
        return MappingProxyType(self._inputs)

    @property
    def outputs(self) -> Arrays:
        """Each run or tick overwrites these arrays: `copy()` one to keep it."""
        return self._outputs


class Session(_Bound):
    """The memory for running a model on whole inputs. It remembers nothing of earlier runs."""

    def __init__(self, executable: Executable) -> None:
        super().__init__(executable, executable.manifest, executable.manifest["inputs"])
        self._run = executable.bind("run", self._memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.create_session, (self._model,)

    def run(self, values: Values | None = None) -> Arrays:
        """Computes `outputs` from `inputs`. Given `values` for every input, copies them in first."""
        if values is not None:
            copy_all("run", values, self._inputs)
        self._run()
        return self._outputs


class Stream(_Bound):
    """A model that is fed one tick at a time, and does what it can before each arrives."""

    def __init__(self, executable: Executable, layout: Json) -> None:
        def with_role(*kinds: str) -> list[Json]:
            return [port for port in layout["inputs"] if port["role"]["kind"] in kinds]

        super().__init__(executable, layout, with_role("window", "tick"))
        self._early = views_of(self._memory, with_role("early"))
        self._unset = list(self._early)
        self._has_window = bool(layout["logs"])
        self._layout = layout
        self._input_bytes = {
            name: view.reshape(-1).view(np.uint8) for name, view in views_of(self._memory, layout["inputs"]).items()
        }
        self._set, self._tick, self._push, self._prepare, self._prepare_in_background, self._reset = (
            executable.bind(name, self._memory)
            for name in ("set", "tick", "push", "prepare", "prepare_in_background", "reset")
        )
        self._prepare_step = executable.bind(step_entry(layout), self._memory)
        executable.track(self, self._memory)
        self._reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.create_stream, (self._model,), self.snapshot()

    def __setstate__(self, snapshot: bytes) -> None:
        self.restore(snapshot)

    def set(self, values: Values) -> None:
        """Gives some or all early inputs their values. A refused call changes nothing."""
        offered = {name: array.copy() for name, array in self._early.items()}
        copy_all("set", values, offered, partial=True)
        for name in values:
            self._early[name][...] = offered[name]
        self._unset = [name for name in self._unset if name not in values]
        self._set()

    def tick(self, values: Values | None = None) -> TickStatus:
        """The critical path: takes `inputs`, or first copies `values` there, and answers in `outputs`."""
        if self._unset:
            raise self._unset_error()
        if values is not None:
            copy_all("tick", values, self._inputs)
        return _STATUSES[self._tick()]

    def run(self, rows: Any) -> Any:
        """A tick for each row, with NaN where it was not "ready". Rows and answers are as in `Model.predict`."""
        return self._runner.run(self, rows)

    @cached_property
    def _runner(self) -> StreamRunner:
        return StreamRunner(self._executable, self._layout, self._memory)

    def require_early_inputs(self) -> None:
        """Raises unless every early input has a value."""
        if self._unset:
            raise self._unset_error()

    def push(self, values: Values | None = None) -> TickStatus:
        """Takes a tick that needs no answer. Says what `tick()` would have."""
        if self._unset and not self._has_window:
            raise self._unset_error()
        if values is not None:
            copy_all("push", values, self._inputs)
        return _STATUSES[self._push()]

    def prepare(self) -> None:
        """Does the work for the next tick."""
        if self._unset:
            raise self._unset_error()
        self._prepare()

    def prepare_step(self) -> bool:
        """Does one short slice of the work for the coming ticks, and tells whether more is left."""
        if self._unset:
            raise self._unset_error()
        return self._prepare_step() == MORE_TO_PREPARE

    def prepare_in_background(self) -> None:
        """With threads, has another thread do that work, and returns at once."""
        if self._unset:
            raise self._unset_error()
        if self._prepare_in_background() == 0:
            self._executable.hold_while_busy(self._memory)

    def reset(self) -> None:
        """Forgets all rows and state. Early inputs keep their values."""
        self._reset()

    def snapshot(self) -> bytes:
        """All that the stream remembers, as bytes that Python, Node and C can restore."""
        self._executable.fetch(self._memory)

        def word(offset: int) -> int:
            return int(self._memory[offset : offset + 4].view(np.int32)[0])

        logs, parts = iter(self._layout["logs"]), []
        for port in self._layout["inputs"]:
            kind, held = port["role"]["kind"], self._input_bytes[port["name"]]
            if kind == "window":
                log = next(logs)
                end = log["offset"] + (word(log["cursor"]) + log["length"]) * held.size
                held = self._memory[end - min(log["length"], word(self._layout["rowCount"])) * held.size : end]
            parts.append(b"" if kind == "tick" or port["name"] in self._unset else held.tobytes())
        return encode_snapshot(self._layout["identity"], parts)

    def restore(self, snapshot: bytes) -> None:
        """Takes up where a stream of the same model stood. A snapshot that is refused changes nothing."""
        ports, contents = self._layout["inputs"], decode_snapshot(self._layout["identity"], snapshot)
        if len(contents) != len(ports) or not all(map(self._fits, ports, contents)):
            raise PretickError("this snapshot does not fit the model's inputs")
        parts = {port["name"]: np.frombuffer(part, np.uint8) for port, part in zip(ports, contents, strict=True)}
        windows = {
            name: parts.pop(name).reshape(-1, self._input_bytes[name].size)
            for name in (port["name"] for port in ports if port["role"]["kind"] == "window")
        }
        self._reset()
        self._unset = [name for name in self._early if parts[name].size == 0]
        for name, part in parts.items():
            self._input_bytes[name][: part.size] = part
        self._set()
        for left in range(max(map(len, windows.values()), default=0), 0, -1):
            for name, rows in windows.items():
                if left <= len(rows):
                    self._input_bytes[name][:] = rows[-left]
            self._push()

    def _fits(self, port: Json, part: bytes) -> bool:
        kind, size = port["role"]["kind"], self._input_bytes[port["name"]].size
        if kind == "window":
            return len(part) % size == 0 and len(part) // size <= int(self._layout["report"]["windowRows"])
        return len(part) == size or (not part and kind != "state")

    def _unset_error(self) -> PretickError:
        return PretickError(f"give the early inputs their values with set() first: {quote_names(self._unset)}")


class Model:
    """What `compile` and `load` return. Its sessions and streams share its code and weights."""

    def __init__(
        self, bundle: bytes, instruction_set: str | None = None, pin: Sequence[int] = (), source: Source | None = None
    ) -> None:
        self._executable = executable = start_model(read_bundle(bundle, instruction_set), pin)
        self._bundle, self._wanted_set, self._source = bundle, instruction_set, source
        features = executable.manifest.get("features", {})
        named = features.get("spelling", "automatic") != "automatic"
        self.feature_names: tuple[str, ...] | None = tuple(features["names"]) if named else None
        classes = executable.manifest.get("classes")
        self.classes: tuple[str | float, ...] | None = tuple(classes) if classes else None
        self.quantization: Json | None = None
        self.inputs = describe(executable.manifest["inputs"])
        self.outputs = describe(executable.manifest["outputs"])
        self.instruction_set: str = executable.manifest["machine"]["instructionSet"]

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy picks its code for the machine that it is on. It is not pinned, or all copies would share CPUs."""
        self._executable.require_loaded()
        return Model, (self._bundle, self._wanted_set, (), self._source), {"quantization": self.quantization}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {dtype}{list(dims)}" for name, dtype, dims in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<pretick.Model {inputs} -> {outputs}, for {self.instruction_set}>"

    def predict(self, rows: Any, *, threads: int | None = None) -> Any:
        """Answers each row, or each full window of rows, with the bits of a session or a stream.

        `rows` is an array, a tensor or a table, or a dict of them by input. The result is an array with a row for each
        answer, or a dict of them if the model has several outputs.
        """
        return self._predictor.predict(self, rows, threads)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._executable)

    def create_session(self) -> Session:
        session = Session(self._executable)
        session._model = self
        return session

    def create_stream(self) -> Stream:
        layout = self._executable.manifest.get("stream")
        if layout is None:
            raise PretickError("to stream a model, compile it with window or state, or build it with --window or --state")
        stream = Stream(self._executable, layout)
        stream._model = self
        return stream

    def explain(self) -> Explanation:
        """Its size, its kernels and, for a stream, the work that stays on the tick and why."""
        return explain_manifest(self._executable.manifest)

    def save(self, path: FilePath, *, targets: str | Sequence[str] | None = None) -> None:
        """Writes a bundle: of the code that runs here or, given `targets`, of new builds for those instruction sets."""
        self._executable.require_loaded()
        refuse_other_ending(path, "Pipeline.save_file() writes the original beside a pipeline's file")
        rebuilt = targets and call("build", self._source_for("other targets"), targets=as_list(targets))[0]
        replace_file(path, rebuilt or self._bundle)

    def save_library(self, folder: FilePath, *, name: str | None = None, target: str | None = None) -> None:
        """Writes the source of a C library."""
        self._executable.require_loaded()
        # A quantized model's bundle keeps its C.
        call("library", self._source or Source(self._bundle, {}), library=folder, prefix=name, targets=as_list(target))

    def quantize(
        self,
        data: Any,
        *,
        max_error: float | None = None,
        precision: str | None = None,
        prune: bool | None = None,
        targets: str | Sequence[str] | None = None,
    ) -> "Model":
        """A faster model with less precision, whose error on real `data` is at most `max_error`: 0.01 is 1%.

        The data's first axis counts samples, or a stream's ticks. The new model's `quantization` is the report.
        """
        source, stream = self._source_for("quantizing"), self._executable.manifest.get("stream")
        states = [port["name"] for port in stream["inputs"] if port["role"]["kind"] == "state"] if stream else []
        inputs = [port.name for port in self.inputs if port.name not in states]
        request = {"max_error": max_error, "precision": precision, "prune": prune, "targets": as_list(targets)}
        bundle, report = quantize_source(source, data, inputs, self.feature_names, **request)
        quantized = Model(bundle, self._wanted_set)
        quantized.quantization = report
        return quantized

    def _source_for(self, purpose: str) -> Source:
        self._executable.require_loaded()
        if self._source is None:
            raise PretickError(f"for {purpose}, compile the original: a model that was loaded or quantized has only its code")
        return self._source

    def dispose(self) -> None:
        """Lets go of the code and the weights. The sessions' arrays stay readable, but calls raise from now on."""
        self._executable.unload()
        self._bundle, self._source = b"", None


def start_model(artifact: Artifact, pin: Sequence[int]) -> Executable:
    others = artifact.manifest["threads"] - 1
    if pin and (len(pin) != others or not all(0 <= cpu < (os.cpu_count() or 1) for cpu in pin)):
        raise PretickError(f"pin names one of this machine's CPUs for each thread but the caller's, so it takes {others}")
    return Executable(artifact, pin)


def load(
    source: str | os.PathLike[str] | bytes, *, instruction_set: str | None = None, pin: Sequence[int] = ()
) -> Model:
    """Loads the best code in a bundle that this machine can run. It is native code: load only bundles that you trust."""
    return Model(bytes_of(source), instruction_set, pin)
