"""Takes a model's file as it is. An example gives it shapes and names, and ONNX Runtime checks it, if that is installed."""

import importlib.util
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._bundle import Json, PretickError
from ._check import Named, cases_around
from ._examples import column_names, feature_names, to_array
from ._exporting import Export, Window, require, split_samples, window_axes
from ._model import Model
from ._source import Source

_TREES = re.compile(rb"CBM1|\s*(tree\s|[{\[])")


def _parse(data: bytes, path: Path | None) -> Any:
    """An ONNX model, with the weights that lie in files beside it."""
    onnx = require("onnx", "reading an ONNX file in Python")
    try:
        return onnx.load(str(path), format="protobuf") if path else onnx.load_from_string(data)
    except Exception as error:
        raise PretickError(f"cannot read {path or 'these bytes'} as an ONNX model: {error}") from error


def _listed_features(path: Path | None) -> list[str] | None:
    beside = path and Path(f"{path}.features.json")
    try:
        return json.loads(beside.read_bytes()) if beside and beside.exists() else None
    except ValueError as error:
        raise PretickError(f"cannot read {beside}: {error}") from error


def _by_name(example: Any, names: list[str]) -> dict[str, Any]:
    given = example if isinstance(example, Mapping | tuple) else (example,)
    if len(given) != len(names) or (isinstance(given, Mapping) and set(given) != set(names)):
        found = list(given) if isinstance(given, Mapping) else len(given)
        raise PretickError(f"the model's inputs are {names}, and the example has {found}")
    return dict(given) if isinstance(given, Mapping) else dict(zip(names, given, strict=True))


def from_file(data: bytes, path: Path | None, example: Any, window: Window, options: Json) -> Export:
    names, is_onnx = _listed_features(path), not _TREES.match(data)
    if is_onnx and b"\x0a\x08location" in data and path:
        data = _parse(data, path).SerializeToString()
    if example is None or not is_onnx:
        axes = window_axes(window, options.get("shapes", {}))
        source = Source(data, {**options, **({"window": axes} if axes else {})}, names or feature_names(example))
        return Export({"the file": lambda: source}, None, lambda _: ())

    graph, onnx = _parse(data, None).graph, require("onnx", "reading an ONNX file in Python")
    fixed = {each.name for each in graph.initializer} | set(options.get("constants", ()))
    ports = {each.name: each.type.tensor_type for each in graph.input if each.name not in fixed}
    given, inputs, shapes = _by_name(example, list(ports)), {}, {}
    for name, port in ports.items():
        array = to_array(given[name]).astype(onnx.helper.tensor_dtype_to_np_dtype(port.elem_type))
        dims = [each.dim_value or None for each in port.shape.dim]
        inputs[name] = array = array[None] if array.ndim == len(dims) - 1 else array
        is_table = column_names(given[name]) is not None and array.ndim == 2 and not window
        leading = [dims[0] or (options.get("batch", 1) if is_table else len(array))] if dims and array.ndim else []
        shapes[name] = (*leading, *array.shape[1:]) if dims else array.shape
    axes = window_axes(window, shapes)
    options = {**options, "shapes": {**shapes, **options.get("shapes", {})}, **({"window": axes} if axes else {})}
    source = Source(data, options, names or next(filter(None, map(feature_names, given.values())), None))
    if importlib.util.find_spec("onnxruntime") is None or "constants" in options:
        return Export({"the file": lambda: source}, None, lambda _: ())
    session = require("onnxruntime", "checking an ONNX file").InferenceSession(data, providers=["CPUExecutionProvider"])

    def original(arrays: Named) -> Named:
        answers = zip(session.get_outputs(), session.run(None, arrays), strict=True)
        # A ZipMap gives a dict of scores for each row.
        return {port.name: np.array([[*row.values()] for row in a]) if isinstance(a, list) else a for port, a in answers}

    def cases(model: Model) -> Any:
        sizes = {port.dims[0] for port in model.inputs if port.dims != inputs[port.name].shape}
        return cases_around(original, split_samples(inputs, sizes.pop()) if sizes else [inputs])

    return Export({"the file": lambda: source}, original, cases)
