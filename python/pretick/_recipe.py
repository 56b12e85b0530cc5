"""What a pipeline is built from, and the building of it by src/cli/python/build-pipeline.ts."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ._bundle import HOST_PLATFORM, Json, PretickError, _host_features
from ._cache import Entry, Missing, digest_of
from ._compiler import run_module

_BUILDER = "cli/python/build-pipeline.js"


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
        self._folder = self._path.parent if self._path else Path.cwd()
        self._digests: dict[str, str | None] = {}
        self._models: dict[str, bytes] = {}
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
        machine = [instruction_set, HOST_PLATFORM, _host_features(), os.environ.get("CC")]
        entry = Entry("bundle", [self._file, str(self._folder), machine])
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

    def save_library(self, folder: Path, name: str | None, targets: Sequence[str]) -> None:
        self._build({"emit": "c", "output": str(folder), "name": name, "targets": targets})

    def _bundle(self, targets: Sequence[str] | None) -> tuple[bytes, list[str]]:
        with tempfile.TemporaryDirectory(prefix="pretick-") as folder:
            output = Path(folder, "pipeline.ptk")
            paths = self._build({"emit": "bundle", "output": str(output), "name": None, "targets": targets})
            return output.read_bytes(), paths

    def _changed(self) -> list[str]:
        return [path for path, digest in self._digests.items() if _digest_if_present(path) != digest]

    def _build(self, request: Json) -> list[str]:
        """Returns the paths of the files that it read."""
        if changed := self._changed():
            raise PretickError(f"{changed[0]} has changed since this pipeline was built: create the pipeline again")
        request = {**request, "file": self._file, "folder": str(self._folder)}
        try:
            paths: list[str] = json.loads(run_module(_BUILDER, stdin=json.dumps(request).encode()))
        except PretickError as error:
            raise PretickError(f"{self._path}: {str(error).removeprefix('pipeline: ')}" if self._path else error) from None
        return paths
