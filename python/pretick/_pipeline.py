"""A pipeline as a notebook uses it: built from a file or a dict, run over history, pickled and saved."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._arrow import ArrowTable, import_arrow
from ._bundle import (
    MAGIC,
    PIPELINE_FORMAT,
    Json,
    PretickError,
    _open,
    bytes_of,
    read_pipeline_bundle,
)
from ._checkpoint import (
    CHECKPOINT,
    Checkpoint,
    books_after,
    decode_checkpoint,
    encode_checkpoint,
)
from ._events import EVENT, Events
from ._model import start_model
from ._native import Executable
from ._pipeline_data import Sources
from ._pipeline_host import PipelineHost
from ._ports import Values
from ._progress import StatusLine
from ._rebuilding import refuse_other_ending, replace_file
from ._recipe import Recipe
from ._snapshot import decode_snapshot, encode_snapshot, open_snapshot
from ._source import FilePath, as_list
from ._study import Study, study_options, study_pipeline

# Of the JSON that follows a snapshot's parts, and of a pickle.
_TRAILER_VERSION = 1
_PICKLE_VERSION = 1


def _with_progress(pieces: Iterable[Events], line: StatusLine) -> Iterator[Events]:
    """Nobody knows a recording's length before it is decoded, so this shows the time that it has reached."""
    count = 0
    for piece in pieces:
        yield piece
        count += len(piece)
        if len(piece):
            line.show(f"{count:,} events, up to {np.datetime64(int(piece['time'][-1]) // 10**9, 's')}")


class Pipeline(PipelineHost):
    """Books, statuses, features and model, from recordings or events to signals."""

    _start: bytes | None
    # A snapshot has early inputs of its own, which must not replace these each time that `run` goes back to it.
    _set_since_start: dict[str, Any]

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | Mapping[str, Any],
        *,
        instruction_set: str | None = None,
        pin: Sequence[int] = (),
    ) -> None:
        """Compiles a pipeline's file, or a dict of the same, or loads a bundle. Load only bundles that you trust."""
        recipe, bundle = (Recipe(source), b"") if isinstance(source, Mapping) else _read(source)
        self._load(recipe.first_bundle(instruction_set) if recipe else bundle, recipe, instruction_set, pin)

    def run(self, data: object = None, /, *, start: bytes | None = None, **instruments: object) -> ArrowTable:
        """Plays recordings, bars or events, and returns all their rows as a `pyarrow.Table`.

        It begins at `start`, a snapshot or a checkpoint; else at the one last restored; else with no history.
        So a call that is repeated gives the same table. Afterwards, the pipeline stands at the data's end.
        """
        rows, origin = self._new_rows(), self._start if start is None else start
        with self._alone(), StatusLine() as line:
            after = None if origin is None else self._positions_in(origin)
            with Sources(self.instruments, self._file, after) as sources:
                pieces = sources.open(data, instruments)
                # Now, while the decoders start.
                import_arrow()
                if origin is None:
                    self._reset()
                else:
                    self._restore(origin)
                if start is None and self._stream and self._set_since_start:
                    self._stream.set(self._set_since_start)
                self._tabulate(_with_progress(pieces, line), rows.append, rows.to_arrow)
                self._positions = sources.positions
        return rows.to_arrow()

    def study(
        self,
        data: object = None,
        /,
        *,
        latencies: Iterable[str] | None = None,
        thresholds: Iterable[float] | None = None,
        service: str | None = None,
        start: bytes | None = None,
        **instruments: object,
    ) -> Study:
        """Trades the signals on paper, at each latency and threshold. `data` and `start` are as for `run`.

        `service` fixes the time per tick, such as "2us", which is otherwise measured. The pipeline does not change.
        """
        options = study_options(latencies, thresholds, service)
        start = self._start if start is None else start
        after = None if start is None else self._positions_in(start)
        if start is not None and self._checkpoint_in(start):
            books = Pipeline(self._bundle, instruction_set=self._wanted_set)
            books.restore(start)
            start = books.snapshot()
        with StatusLine() as line, Sources(self.instruments, self._file, after) as sources:
            events = _with_progress(sources.open(data, instruments), line)
            return study_pipeline(self._bundle, start and bytes(start), sources, events, self._names[0], options)

    def decode(self, data: object = None, /, **instruments: object) -> Events:
        """The events that `run` takes from this data, merged, for C or for `process`. The pipeline does not change."""
        with StatusLine() as line, Sources(self.instruments, self._file, None) as sources:
            return np.concatenate([np.empty(0, EVENT), *_with_progress(sources.open(data, instruments), line)])

    def checkpoint(self, data: object = None, /, *, start: bytes | None = None, **instruments: object) -> bytes:
        """The books at the end of this data, for any pipeline with these instruments to start from.

        `start` is the checkpoint that the data follows. No feature is computed, and the pipeline does not change.
        """
        earlier = None if start is None else self._checkpoint_in(start)
        if start is not None and earlier is None:
            raise PretickError("a checkpoint starts from another checkpoint, and this is a snapshot")
        after, before = (earlier.positions, [earlier.events]) if earlier else (None, [])
        with StatusLine() as line, Sources(self.instruments, self._file, after) as sources:
            pieces = itertools.chain(before, _with_progress(sources.open(data, instruments), line))
            events = books_after(pieces, len(self.instruments))
            return encode_checkpoint(self._names, Checkpoint(events, sources.positions))

    def snapshot(self) -> bytes:
        """All that the pipeline and its model remember, as bytes that Python, Node and C can restore."""
        with self._alone():
            trailer = json.dumps({"version": _TRAILER_VERSION, "positions": self._positions}).encode()
            return encode_snapshot(self._manifest["identity"], self._save_state(), trailer if self._positions else b"")

    def restore(self, snapshot: bytes) -> None:
        """Takes up where the same pipeline stood, or the books of a checkpoint. Bytes that are refused change nothing."""
        with self._alone():
            self._restore(snapshot)
            self._start, self._set_since_start = bytes(snapshot), {}

    def reset(self) -> None:
        """Forgets all events, and what was restored. Early inputs keep their values."""
        with self._alone():
            self._reset()
            self._start, self._set_since_start, self._positions = None, {}, {}

    def set(self, values: Values) -> None:
        """Gives some or all of the model's early inputs their values."""
        super().set(values)
        self._set_since_start |= {name: np.array(value) for name, value in values.items()}

    def save(self, path: FilePath, *, targets: str | Sequence[str] | None = None) -> None:
        """Writes a bundle: of the code that runs here or, given `targets`, of new builds for those instruction sets."""
        if os.path.isfile(path) and not _is_pipeline_bundle(Path(path)):
            raise PretickError(f"{path} exists, and is not a pipeline's bundle: choose another name, or remove it")
        refuse_other_ending(path, "save_file() writes a pipeline's file")
        wanted = as_list(targets)
        replace_file(path, self._recipe_for("other targets").bundle(wanted) if wanted else self._bundle)

    def save_file(self, path: FilePath) -> None:
        """Writes the pipeline's JSON file, for a node, a rollout or any command. A `Model` is written beside it."""
        target, recipe = Path(path), self._recipe_for("its file")
        if target.suffix.lower() != ".json":
            raise PretickError(f"the name of a pipeline's file ends in .json, and {path} does not")
        if target.is_file() and not _is_pipeline_file(target):
            raise PretickError(f"{path} exists, and is not a pipeline's file: choose another name, or remove it")
        if _open(self._bundle)[0]["pipeline"]["contexts"] and target.parent.resolve() != recipe.folder.resolve():
            raise PretickError(f"its formulas name context files from {recipe.folder}, so save its file in that folder")
        recipe.save_file(target)

    def save_library(self, folder: FilePath, *, name: str | None = None, target: str | None = None) -> None:
        """Writes the source of a C library. By default it is for the instruction set that runs here, with the same bits."""
        self._recipe_for("a C library").save_library(Path(folder), name, target or self.instruction_set)

    def __getstate__(self) -> Json:
        """The code goes with it, so that the process that takes it needs no compiler. `pin` stays behind."""
        code = {"bundle": self._bundle, "recipe": self._recipe, "instruction_set": self._wanted_set}
        state = {"snapshot": self.snapshot(), "start": self._start, "set_since_start": self._set_since_start}
        return {"version": _PICKLE_VERSION, **code, **state}

    def __setstate__(self, state: Json) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise PretickError(f"this pickle has format {state['version']}, and this Pretick reads format 1: upgrade it")
        self._load(state["bundle"], state["recipe"], state["instruction_set"], ())
        self._restore(state["snapshot"])
        self._start, self._set_since_start = state["start"], state["set_since_start"]

    def _load(self, bundle: bytes, recipe: Recipe | None, instruction_set: str | None, pin: Sequence[int]) -> None:
        code, model, score = read_pipeline_bundle(bundle, instruction_set)
        super().__init__(Executable(code), start_model(model, pin) if model else None, score)
        self._bundle = bundle
        self._recipe = recipe
        self._wanted_set = instruction_set
        self._file: Json = _open(bundle)[0]["pipeline"]["file"]
        self._names = [instrument.name for instrument in self.instruments]
        self._start, self._set_since_start = None, {}

    def _recipe_for(self, purpose: str) -> Recipe:
        if self._recipe is None:
            raise PretickError(f"for {purpose}, create the pipeline from its file or dict: a bundle has only its code")
        return self._recipe

    def _checkpoint_in(self, start: object) -> Checkpoint | None:
        parts, _ = open_snapshot(start)
        return decode_checkpoint(self._names, parts[1:]) if parts[:1] == [CHECKPOINT] else None

    def _positions_in(self, start: object) -> dict[str, str]:
        if not isinstance(start, bytes | bytearray | memoryview):
            raise PretickError(f"start takes the bytes of snapshot() or checkpoint(), not a {type(start).__name__}")
        if checkpoint := self._checkpoint_in(start):
            return dict(checkpoint.positions)
        trailer = json.loads(open_snapshot(start)[1] or b"{}")
        return dict(trailer["positions"]) if trailer.get("version") == _TRAILER_VERSION else {}

    def _restore(self, start: bytes) -> None:
        if checkpoint := self._checkpoint_in(start):
            self._require_early_inputs()
            self._reset()
            self._tabulate([checkpoint.events], take=len, so_far=list)
        else:
            self._load_state(decode_snapshot(self._manifest["identity"], start, "pipeline"))
        self._positions = self._positions_in(start)


def _read(source: object) -> tuple[Recipe | None, bytes]:
    """A recipe, or a bundle."""
    if isinstance(source, bytes):
        return None, source
    if not isinstance(source, str | os.PathLike):
        raise PretickError(f"a pipeline is a file, a dict or a bundle, not a {type(source).__name__}")
    content = bytes_of(source, "pipeline")
    return (None, content) if content.startswith(MAGIC) else (Recipe(Path(source), content), b"")


def _is_pipeline_bundle(path: Path) -> bool:
    """Or is empty. A slip of the name must not cost the pipeline's file or its model."""
    with path.open("rb") as file:
        return file.read(8) in (b"", MAGIC + PIPELINE_FORMAT.to_bytes(4, "little"))


def _is_pipeline_file(path: Path) -> bool:
    """Or is empty. XGBoost and CatBoost save JSON too."""
    try:
        content = json.loads(path.read_bytes() or b'{"features": []}')
    except ValueError:
        return False
    return isinstance(content, dict) and "features" in content


def load_pipeline(
    source: str | os.PathLike[str] | bytes, *, instruction_set: str | None = None, pin: Sequence[int] = ()
) -> Pipeline:
    """Loads what `pretick build pipeline.json` wrote. It is native code: load only bundles that you trust."""
    recipe, bundle = _read(source)
    if recipe:
        raise PretickError("this is not a bundle: make one with `pretick build`, or compile it with Pipeline()")
    return Pipeline(bundle, instruction_set=instruction_set, pin=pin)
