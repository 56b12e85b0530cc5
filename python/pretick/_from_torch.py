"""Exports a `torch.nn.Module` to ONNX."""

import contextlib
import copy
import functools
import inspect
import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._bundle import Json, PretickError
from ._check import Named, Original, cases_around
from ._examples import column_names, feature_names, to_array
from ._exporting import Export, Window, require, split_samples, window_axes
from ._source import Source

EXPORTERS = ("torchscript", "dynamo")


def _is_data(value: object) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors in nested tuples and dicts, each named by its key, or by its tuple's name and its place."""
    if _is_data(value):
        yield name, value
    elif isinstance(value, Mapping) or hasattr(value, "_asdict"):
        for key, item in (value if isinstance(value, Mapping) else value._asdict()).items():
            yield from _leaves(str(key), item)
    elif isinstance(value, tuple | list):
        for place, item in enumerate(value):
            yield from _leaves(f"{name}_{place}" if name[-1:].isdigit() else f"{name}{place}", item)


def _refilled(value: Any, tensors: Iterator[Any]) -> Any:
    """The same nesting, with the next of `tensors` in each tensor's place."""
    if _is_data(value):
        return next(tensors)
    if isinstance(value, Mapping):
        return {key: _refilled(item, tensors) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_refilled(item, tensors) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


def _named(what: str, leaves: Sequence[tuple[str, Any]], names: Sequence[str] | None) -> dict[str, Any]:
    if not leaves:
        raise PretickError(f"the module has no tensor among its {what}s")
    chosen = [name for name, _ in leaves] if names is None else names
    if not len(leaves) == len(chosen) == len(set(chosen)):
        raise PretickError(f"the module has {len(leaves)} {what}s, so give {what}_names as many different names, not {chosen}")
    return {name: value for name, (_, value) in zip(chosen, leaves, strict=True)}


def _arguments(module: Any, example: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The example as `forward`'s positional arguments, under their parameters' names, and its keyword arguments."""
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except ValueError:  # A traced module has no signature.
        parameters = []
    names = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if isinstance(example, Mapping):
        if set(example) <= set(names) or any(each.kind == each.VAR_KEYWORD for each in parameters):
            return {}, dict(example)
        if len(example) == 1 and len(names) == 1:
            return dict(example), {}
    given = example if type(example) is tuple else (example,)
    if len(given) == 1 and (not names or names[0] == "input"):
        names = ["x"]
    return {names[place] if place < len(names) else f"x{place}": value for place, value in enumerate(given)}, {}


def _private_copy(torch: Any, module: Any) -> Any:
    """For inference on the CPU. `deepcopy` alone refuses the computed weights that `weight_norm` leaves on a module."""
    values = (value for part in module.modules() for value in vars(part).values())
    computed = {id(value): value.detach().cpu().clone() for value in values if torch.is_tensor(value) and not value.is_leaf}
    return copy.deepcopy(module, computed).cpu().eval()


def _holds_samples(original: Original, example: Named) -> bool:
    """Whether the first axis is a batch, and not time or instruments that affect each other."""
    lengths = {array.shape[:1] for array in example.values()}
    if len(lengths) != 1 or lengths <= {(), (1,)}:
        return False
    (length,) = lengths.pop()
    # Random values, since an example of zeros would hide how its rows meet.
    for case in cases_around(original, [example])[:3]:
        for row in (0, length - 1):
            try:
                alone = original({name: array[row : row + 1] for name, array in case.inputs.items()})
            except Exception:  # noqa: BLE001 (the user's code may raise anything)
                return False
            for name, whole in case.wanted.items():
                if whole.shape[:1] != (length,) or alone[name].size != whole[row].size:
                    return False
                if not np.allclose(alone[name].ravel(), whole[row].ravel(), 1e-4, 1e-6, equal_nan=True):
                    return False
    return True


@contextlib.contextmanager
def _exporting(torch: Any) -> Iterator[list[warnings.WarningMessage]]:
    """Collects the exporters' warnings, and hides the graphs and logs that they print."""
    was_fast, was_disabled = torch.backends.mha.get_fastpath_enabled(), logging.root.manager.disable
    # Attention's fused kernels have no ONNX form.
    torch.backends.mha.set_fastpath_enabled(False)
    logging.disable(max(was_disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(record=True) as warned, contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("always")
            yield warned
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise PretickError(f"PyTorch cannot export the module: {cause}") from error
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)
        logging.disable(was_disabled)


def _export(torch: Any, flat: Any, sample: Named, outputs: Sequence[str], exporter: str, is_chosen: bool) -> bytes:
    require("onnx" if exporter == "torchscript" else "onnxscript", "exporting from PyTorch")
    tensors, file = tuple(torch.tensor(array) for array in sample.values()), io.BytesIO()
    export = functools.partial(torch.onnx.export, flat, tensors, input_names=list(sample), output_names=list(outputs))
    with _exporting(torch) as warned:
        if exporter == "dynamo":
            return bytes(export(dynamo=True, verbose=False).model_proto.SerializeToString())
        export(file, dynamo=False)
    # A trace keeps only the branch that the example took, and no check could be sure to find the other.
    own_code = os.path.dirname(torch.__file__) + os.sep
    for each in () if is_chosen else warned:
        if each.category is torch.jit.TracerWarning and not each.filename.startswith(own_code):
            raise PretickError(
                f"{each.filename}:{each.lineno} takes a value between a tensor and Python, and a trace would keep the "
                'example\'s. Use torch.where for a branch or, if the value never changes, say exporter="torchscript"'
            )
    return file.getvalue()


def from_torch(
    module: Any,
    example: Any,
    window: Window,
    options: Json,
    exporter: str | None,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
) -> Export:
    if example is None:
        raise PretickError("a PyTorch module needs an example of its input: pretick.compile(module, example)")
    if exporter not in (None, *EXPORTERS):
        raise PretickError(f"exporter must be one of {', '.join(EXPORTERS)}, not {exporter!r}")
    torch = require("torch", "this model")
    module = _private_copy(torch, getattr(module, "_orig_mod", module))
    args, kwargs = _arguments(module, example)
    leaves = list(_leaves("", {**args, **kwargs}))
    windows = [window] if isinstance(window, str) else list(window or ())
    if len(leaves) == len(windows) == 1 and not isinstance(example, Mapping):
        input_names = input_names or windows
    given = _named("input", leaves, input_names)

    weights = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(()))
    inputs = {name: to_array(value) for name, value in given.items()}
    for name, value in given.items():
        is_frame = column_names(value) is not None
        if is_frame or (inputs[name].dtype.kind == "f" and not torch.is_tensor(value)):
            inputs[name] = inputs[name].astype(str(weights.dtype).removeprefix("torch."))
        if is_frame and name in windows and not isinstance(window, Mapping):
            inputs[name] = inputs[name][None]

    def run(tensors: Sequence[Any]) -> dict[str, Any]:
        positional, keywords = _refilled((list(args.values()), kwargs), iter(tensors))
        answers = _named("output", list(_leaves("y", module(*positional, **keywords))), output_names)
        return {f"{name}_next" if name in inputs else name: tensor for name, tensor in answers.items()}

    def original(arrays: Named) -> Named:
        with torch.no_grad():
            answers = run([torch.tensor(arrays[name]) for name in inputs])
        return {name: tensor.detach().numpy().copy() for name, tensor in answers.items()}

    try:
        outputs = list(original(inputs))
    except PretickError:
        raise
    except Exception as error:
        shapes = ", ".join(f"{name} of {array.dtype} {array.shape}" for name, array in inputs.items())
        raise PretickError(f"the module fails on the example, {shapes}: {error}") from error

    axes = window_axes(window, {name: array.shape for name, array in inputs.items()})
    batch = options.pop("batch", None)
    is_batch = batch or (0 not in (axes or {}).values() and _holds_samples(original, inputs))
    samples = split_samples(inputs, batch or 1) if is_batch else [inputs]
    flat = torch.nn.Module().eval()
    flat.module, flat.forward = module, lambda *tensors: tuple(run(tensors).values())
    names = next(filter(None, map(feature_names, given.values())), None)

    def way(name: str) -> Callable[[], Source]:
        return lambda: Source(
            _export(torch, flat, samples[0], outputs, name, exporter is not None),
            {**options, **({"window": axes} if axes else {})},
            names,
        )

    ways = {f"the exporter {name}": way(name) for name in ([exporter] if exporter else EXPORTERS)}
    return Export(ways, original, lambda _: cases_around(original, samples))
