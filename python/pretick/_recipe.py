"""What a pipeline is built from, and the building of it by src/cli/python/build-pipeline.ts."""

import contextlib
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ._bundle import HOST_PLATFORM, MAGIC, Json, PretickError, _host_features
from ._cache import Entry, Missing, digest_of
from ._compiler import run_module
from ._model import Model
from ._rebuilding import replace_file

_BUILDER = "cli/python/build-pipeline.js"
# What a `Model` is called as a file, and in messages.
_MODEL = "pretick.Model"
# By a model's first bytes. Those of ONNX are the tag of its version.
_ENDINGS = {MAGIC: ".ptk", b"\x08": ".onnx"}


def _digest_if_present(path: str) -> str | None:
    return digest_of(path) if os.path.isfile(path) else None


def _as_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise PretickError(f"a pipeline holds only what JSON can, and paths: not a {type(value).__name__}")


class Recipe:
    """A pipeline's file, and the digests of the files that it names."""

    def __init__(self, source: Path | Mapping[str, object], content: bytes = b"") -> None:
        """`content` is that of the file at a path."""
        self._path = source.absolute() if isinstance(source, Path) else None
        self.folder = self._path.parent if self._path else Path.cwd()
        self._digests: dict[str, str | None] = {}
        self._model_files: dict[str, bytes] = {}
        self._model_target: str | None = None
        if isinstance(source, Mapping) and source.get("model") is not None:
            source = {**source, "model": self._model_entry(source["model"], source.get("features"))}
        elif isinstance(source, Mapping):
            source = {key: value for key, value in source.items() if key != "model"}
        try:
            self._file: Json = json.loads(content if self._path else json.dumps(source, default=_as_json, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise PretickError(f"{source if self._path else 'the pipeline'} is not JSON: {error}") from error
        if not isinstance(self._file, dict) or "learner" in self._file:
            raise PretickError(f"{source} is not a pipeline's file: if it is a model, name it as model.file in one")
        if self._path:
            self._file.setdefault("name", self._path.name.removesuffix(".json"))

    def first_bundle(self, instruction_set: str | None) -> bytes:
        """For this machine. It comes from the cache unless one of its files has changed."""
        instruction_set = instruction_set or self._model_target
        models = [hashlib.sha256(data).hexdigest() for data in self._model_files.values()]
        machine = [instruction_set, HOST_PLATFORM, _host_features(), os.environ.get("CC")]
        entry = Entry("bundle", [self._file, str(self.folder), models, machine])
        with contextlib.suppress(Missing):
            listed, bundle = entry.read()
            self._digests = json.loads(listed)
            if not self._changed():
                return bundle
        self._digests, began = {}, time.time_ns()
        bundle, paths = self._bundle([instruction_set] if instruction_set else None)
        self._digests = {path: _digest_if_present(path) for path in paths}

        def is_current() -> bool:
            return all(os.stat(path).st_ctime_ns < began for path, digest in self._digests.items() if digest)

        list(entry.write([json.dumps(self._digests).encode(), bundle], is_current))
        return bundle

    def bundle(self, targets: Sequence[str]) -> bytes:
        return self._bundle(targets)[0]

    def save_library(self, folder: Path, name: str | None, target: str) -> None:
        self._build({"emit": "c", "output": str(folder), "name": name, "targets": [target]})

    def save_file(self, path: Path) -> None:
        """The file comes last, and names its model by content, so a node that reads it never finds half of a release."""
        self._require_unchanged()
        file = dict(self._file)
        if self._model_files:
            name = self._model_name(path.stem)
            for own, data in self._model_files.items():
                replace_file(path.with_name(own.replace(_MODEL, name)), data)
            file["model"] = {**file["model"], "file": name}
        elif "model" in file and not os.path.isabs(file["model"]["file"]):
            moved = os.path.relpath((self.folder / file["model"]["file"]).resolve(), path.parent.resolve())
            file["model"] = {**file["model"], "file": moved}
        replace_file(path, f"{json.dumps(file, indent=2, ensure_ascii=False)}\n".encode())

    def _model_name(self, stem: str) -> str:
        digest = hashlib.sha256(b"".join(self._model_files.values())).hexdigest()[:12]
        ending = next((ending for sign, ending in _ENDINGS.items() if self._model_files[_MODEL].startswith(sign)), ".model")
        return f"{stem}-{digest}{ending}"

    def _model_entry(self, given: object, features: object) -> Json:
        """The key `model` as a file has it. A `Model` becomes files, from its original where it has one."""
        entry = dict(given) if isinstance(given, Mapping) else {"file": given}
        model = entry.get("file")
        if not isinstance(model, Model):
            if model is not None and not isinstance(model, str | os.PathLike):
                raise PretickError(f"the model is a {type(model).__name__}: give a path, or what pretick.compile() returns")
            return entry
        if entry.get("options"):
            raise PretickError("model.options are for a file: give a Model its options in pretick.compile()")
        model._executable.require_loaded()
        source = model._source if model._source and not model._source.preprocessing else None
        self._model_target = model.instruction_set
        self._model_files = {_MODEL: source.model if source else model._bundle}
        # A model without names takes the features in the order in which its caller lists them here.
        if names := (source and source.feature_names) if model.feature_names else features:
            self._model_files[f"{_MODEL}.features.json"] = json.dumps(names, default=_as_json).encode()
        return {**entry, "file": _MODEL, "options": source.options if source else {}}

    def _bundle(self, targets: Sequence[str] | None) -> tuple[bytes, list[str]]:
        with tempfile.TemporaryDirectory(prefix="pretick-") as folder:
            output = Path(folder, "pipeline.ptk")
            paths = self._build({"emit": "bundle", "output": str(output), "name": None, "targets": targets})
            return output.read_bytes(), paths

    def _changed(self) -> list[str]:
        return [path for path, digest in self._digests.items() if _digest_if_present(path) != digest]

    def _require_unchanged(self) -> None:
        if changed := self._changed():
            raise PretickError(f"{changed[0]} has changed since this pipeline was built: create the pipeline again")

    def _build(self, request: Json) -> list[str]:
        """Returns the paths of the files that it read."""
        self._require_unchanged()
        with tempfile.TemporaryDirectory(prefix="pretick-") as folder:
            for name, data in self._model_files.items():
                Path(folder, name).write_bytes(data)
            model = str(Path(folder, _MODEL)) if self._model_files else None
            request = {**request, "file": self._file, "folder": str(self.folder), "model": model}
            try:
                paths: list[str] = json.loads(run_module(_BUILDER, stdin=json.dumps(request).encode()))
            except PretickError as error:
                message = str(error).replace(folder + os.sep, "")
                raise PretickError(f"{self._path}: {message.removeprefix('pipeline: ')}" if self._path else message) from None
        return [path for path in paths if not path.startswith(folder)]
