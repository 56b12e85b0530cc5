"""A model as the compiler reads it, and the calls of src/cli/python-calls.ts on it."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ._bundle import Json, PretickError
from ._compiler import run_module

FilePath = str | os.PathLike[str]


class Source(NamedTuple):
    """Kept with a compiled model, so that it can be built again whatever has become of the original."""

    model: bytes
    options: Json
    feature_names: Sequence[str] | None = None
    # An ONNX model whose output `model` takes.
    preprocessing: bytes | None = None
    classes: Sequence[str | float] | None = None


def camel_case(options: Mapping[str, Any]) -> Json:
    """The options that are given, under their names in JavaScript."""

    def respelled(first: str, *others: str) -> str:
        return first + "".join(map(str.title, others))

    return {respelled(*name.split("_")): value for name, value in options.items() if value is not None}


def as_list(names: str | Sequence[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise PretickError(f"an option cannot be a {type(value).__name__}")


def call(name: str, source: Source, files: Mapping[str, bytes] | None = None, **request: Any) -> tuple[bytes, Json]:
    """The bundle that the call made, if any, and its report. It runs in a folder with the source's files and `files`."""
    names = source.feature_names and json.dumps(list(source.feature_names)).encode()
    first = "preprocessing" if source.preprocessing else "model"
    contents = {"model": source.model, "preprocessing": source.preprocessing, f"{first}.features.json": names}
    with tempfile.TemporaryDirectory(prefix="pretick-") as folder:
        for file, data in {**contents, **(files or {})}.items():
            if isinstance(data, bytes):
                Path(folder, file).write_bytes(data)
        request = {**request, "classes": source.classes}
        asked = json.dumps({"folder": folder, "options": source.options, **camel_case(request)}, default=_plain)
        try:
            report = json.loads(run_module("cli/python-calls.js", name, stdin=asked.encode()))
        except PretickError as error:
            raise PretickError(str(error).replace(folder + os.sep, "")) from None
        bundle = Path(folder, "bundle")
        return bundle.read_bytes() if bundle.exists() else b"", report
