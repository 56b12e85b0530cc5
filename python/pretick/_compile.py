"""`pretick.compile`: exports a model, has the compiler build it, and checks the result against the original."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ._bundle import MAGIC, PretickError, bytes_of
from ._check import MismatchError, check
from ._exporting import Export, Window
from ._from_estimator import from_estimator, library_of
from ._from_file import from_file
from ._from_torch import from_torch
from ._model import Model, load
from ._source import as_list, call, camel_case


def compile(
    model: Any,
    example: Any = None,
    *,
    window: Window = None,
    state: Mapping[str, str] | None = None,
    early: str | Sequence[str] | None = None,
    threads: int | None = None,
    pin: Sequence[int] = (),
    targets: str | Sequence[str] | None = None,
    tolerance: float = 1e-4,
    exporter: Literal["torchscript", "dynamo"] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    **options: Any,
) -> Model:
    """Compiles a PyTorch module, a LightGBM, XGBoost, CatBoost or scikit-learn model, or a model's file.

    `example` is real input: a tensor, an array or a frame, or a tuple or dict of them. Raises `MismatchError` if an
    answer is further from the original's than `tolerance` times the range of that output. `window` names the inputs
    that slide by a row on each tick, or maps them to their axes of time. Other options are those of Node's `compile`,
    in snake case.
    """
    if not tolerance >= 0:
        raise PretickError(f"tolerance must be 0 or more, not {tolerance!r}")
    options = camel_case({**options, "state": state, "early": as_list(early), "threads": threads})
    if any(each.__module__ == "torch.nn.modules.module" for each in type(model).__mro__):
        export = from_torch(model, example, window, options, exporter, as_list(input_names), as_list(output_names))
    elif exporter or input_names or output_names:
        raise PretickError("exporter, input_names and output_names are for PyTorch modules")
    elif library_of(model):
        if window or state:
            raise PretickError(f"a {type(model).__name__} answers each row by itself, so it takes no window or state")
        export = from_estimator(model, example, options)
    elif isinstance(model, str | os.PathLike | bytes):
        path = None if isinstance(model, bytes) else Path(model)
        data = bytes_of(model, "model")
        if data.startswith(MAGIC):
            building = [name for name in options if name not in ("instructionSet", "backend")]
            if settled := [*building, *camel_case({"window": window, "targets": targets})]:
                raise PretickError(f"{settled[0]} needs the original model, and this is a bundle, which is compiled already")
            return load(data, instruction_set=_wanted_set(options), pin=pin)
        export = from_file(data, path, example, window, options)
    else:
        raise PretickError(
            f"cannot compile a {type(model).__name__}: give a torch.nn.Module, a LightGBM, XGBoost, CatBoost or "
            "scikit-learn model, or the path of an ONNX, LightGBM, XGBoost or CatBoost file"
        )
    return _first_that_matches(export, as_list(targets), pin, tolerance)


def _wanted_set(options: Mapping[str, Any]) -> str | None:
    backend = options.get("backend")
    wanted: str | None = options.get("instructionSet", None if backend == "native" else backend)
    return wanted


def _first_that_matches(export: Export, targets: list[str] | None, pin: Sequence[int], tolerance: float) -> Model:
    faults: dict[str, PretickError] = {}
    for name, make_source in export.ways.items():
        try:
            source = make_source()
            model = Model(call("build", source, targets=targets)[0], _wanted_set(source.options), pin, source)
            if export.original:
                check(model, export.original, export.cases(model), tolerance)
        except PretickError as error:
            faults[name] = error
        else:
            return model
    first = next(iter(faults.values()))
    if len({str(error) for error in faults.values()}) == 1:
        raise first
    kind = MismatchError if any(isinstance(error, MismatchError) for error in faults.values()) else PretickError
    raise kind("\n".join(f"with {name}: {error}" for name, error in faults.items())) from first
