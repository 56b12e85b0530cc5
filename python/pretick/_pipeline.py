"""A pipeline as a notebook uses it: built from a file or a dict, run over history, pickled and saved."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import numpy as np

from ._arrow import ArrowTable, import_arrow
from ._bundle import PIPELINE_FORMAT, Json, PretickError, _open, read_pipeline_bundle
from ._checkpoint import CHECKPOINT, Checkpoint, books_after, decode_checkpoint, encode_checkpoint
from ._events import Events
from ._model import start_model
from ._native import Executable
from ._pipeline_host import PipelineHost
from ._progress import SECONDS_BETWEEN_UPDATES, Progress
from ._recipe import Recipe
from ._snapshot import decode_snapshot, encode_snapshot, open_snapshot
from ._sources import Sources
from ._study import Study, study_options, study_pipeline

_BUNDLE_MAGIC = b"PTKB"
# Of the JSON that follows a snapshot's parts, and of a pickle.
_TRAILER_VERSION = 1
_PICKLE_VERSION = 1


class _Playing(Progress):
    """Nobody knows a recording's length before it is decoded, so this shows the time that it has reached."""

    def __init__(self) -> None:
        super().__init__("", 0)

    def watch(self, pieces: Iterable[Events]) -> Iterator[Events]:
        count = 0
        for piece in pieces:
            yield piece
            count += len(piece)
            if len(piece) and monotonic() >= self._due:
                self._due = monotonic() + SECONDS_BETWEEN_UPDATES
                line = f"{count:,} events, up to {np.datetime64(int(piece['time'][-1]) // 10**9, 's')}"
                self._width = len(line)
                self._show(line)


class Pipeline(PipelineHost):
    """Books, statuses, features and model, from recordings or events to signals."""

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
        import_arrow()
        rows, playing = self._new_rows(), _Playing()
        start = self._start if start is None else start
        with self._alone(), playing:
            after = None if start is None else self._positions_in(start)
            with Sources(self.instruments, self._file, after) as sources:
                pieces = sources.open(data, instruments)
                if start is None:
                    self._reset()
                else:
                    self._restore(start)
                self._tabulate(playing.watch(pieces), rows.append, rows.to_arrow)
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
        with _Playing() as playing, Sources(self.instruments, self._file, after) as sources:
            events = playing.watch(sources.open(data, instruments))
            return study_pipeline(self._bundle, start and bytes(start), sources, events, self._names[0], options)

    def checkpoint(self, data: object = None, /, *, start: bytes | None = None, **instruments: object) -> bytes:
        """The books at the end of this data, for any pipeline with these instruments to start from.

        `start` is the checkpoint that the data follows. No feature is computed, and the pipeline does not change.
        """
        earlier = None if start is None else self._checkpoint_in(start)
        if start is not None and earlier is None:
            raise PretickError("a checkpoint starts from another checkpoint, and this is a snapshot")
        playing = _Playing()
        with playing, Sources(self.instruments, self._file, earlier.positions if earlier else None) as sources:
            parts = ([earlier.events] if earlier else [], playing.watch(sources.open(data, instruments)))
            events = books_after((piece for part in parts for piece in part), len(self.instruments))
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
            self._start = bytes(snapshot)

    def reset(self) -> None:
        """Forgets all events, and what was restored. Early inputs keep their values."""
        with self._alone():
            self._reset()
            self._start, self._positions = None, {}

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        emit: Literal["bundle", "c"] = "bundle",
        name: str | None = None,
        targets: Sequence[str] | None = None,
    ) -> None:
        """Writes a bundle, or a folder with the source of a C library. By default it has the code that runs here."""
        targets = [targets] if isinstance(targets, str) else targets
        if emit not in ("bundle", "c"):
            raise PretickError(f'emit is "bundle" or "c", not {emit!r}')
        if name is not None and emit != "c":
            raise PretickError('name is for a C library: add emit="c"')
        if emit == "bundle" and not targets:
            _replace_bundle(Path(path), self._bundle)
        elif self._recipe is None:
            raise PretickError("this pipeline is a bundle, which is compiled already: create it from its file or dict")
        elif emit == "c":
            self._recipe.save_library(Path(path), name, targets or [self.instruction_set])
        else:
            _replace_bundle(Path(path), self._recipe.bundle(targets or ()))

    def __getstate__(self) -> Json:
        """The code goes with it, so that the process that takes it needs no compiler. `pin` stays behind."""
        code = {"bundle": self._bundle, "recipe": self._recipe, "instruction_set": self._wanted_set}
        return {"version": _PICKLE_VERSION, **code, "snapshot": self.snapshot(), "start": self._start}

    def __setstate__(self, state: Json) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise PretickError(f"this pickle has format {state['version']}, and this Pretick reads format 1: upgrade it")
        self._load(state["bundle"], state["recipe"], state["instruction_set"], ())
        self._restore(state["snapshot"])
        self._start = state["start"]

    def _load(self, bundle: bytes, recipe: Recipe | None, instruction_set: str | None, pin: Sequence[int]) -> None:
        code, model, score = read_pipeline_bundle(bundle, instruction_set)
        super().__init__(Executable(code), start_model(model, pin) if model else None, score)
        self._bundle = bundle
        self._recipe = recipe
        self._wanted_set = instruction_set
        self._file: Json = _open(bundle)[0]["pipeline"]["file"]
        self._names = [instrument.name for instrument in self.instruments]
        self._start: bytes | None = None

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
    try:
        content = Path(source).read_bytes()
    except OSError as error:
        raise PretickError(f"cannot read the pipeline {source}: {error.strerror}") from error
    return (None, content) if content.startswith(_BUNDLE_MAGIC) else (Recipe(Path(source), content), b"")


def _replace_bundle(path: Path, bundle: bytes) -> None:
    """The file appears whole, or stays as it was. A slip of the name must not cost the pipeline's file or its model."""
    draft = Path(f"{path}.{secrets.token_hex(8)}.part")
    try:
        if path.is_file() and path.stat().st_size and not _holds_pipeline(path):
            raise PretickError(f"{path} exists, and is not a pipeline's bundle: choose another name, or remove it")
        with draft.open("xb") as file:
            file.write(bundle)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise PretickError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def _holds_pipeline(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8) == _BUNDLE_MAGIC + PIPELINE_FORMAT.to_bytes(4, "little")


def load_pipeline(
    source: str | os.PathLike[str] | bytes, *, instruction_set: str | None = None, pin: Sequence[int] = ()
) -> Pipeline:
    """Loads what `pretick build pipeline.json` wrote. It is native code: load only bundles that you trust."""
    recipe, bundle = _read(source)
    if recipe:
        raise PretickError("this is not a bundle: make one with `pretick build`, or compile it with Pipeline()")
    return Pipeline(bundle, instruction_set=instruction_set, pin=pin)
