"""What the exporters for each library have in common."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._bundle import Json, PretickError
from ._check import Case, Named, Original
from ._model import Model
from ._source import Source

Window = str | Sequence[str] | Mapping[str, int] | None
MAX_SAMPLES = 16


class Export(NamedTuple):
    """The ways to export a model, by name and best first, and what to check the result against."""

    ways: Mapping[str, Callable[[], Source]]
    original: Original | None
    cases: Callable[[Model], Sequence[Case]]


def require(module: str, purpose: str) -> Any:
    """Imports a library when it is first needed, so that loading a bundle takes only NumPy."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PretickError(f"{purpose} needs `pip install {module.partition('.')[0]}`: {error}") from error


def window_axes(window: Window, shapes: Mapping[str, Sequence[Any]]) -> Json | None:
    """Time is axis 1 unless the user says otherwise, as in [batch, time, features]."""
    if window is None or isinstance(window, Mapping):
        return None if window is None else dict(window)
    axes = {}
    for name in [window] if isinstance(window, str) else window:
        shape = tuple(shapes.get(name, ()))
        if len(shape) == 2 and isinstance(shape[0], int) and shape[0] > 1:
            raise PretickError(f"input {name!r} has shape {shape}, so say which axis is time: window={{{name!r}: 0}}")
        axes[name] = 0 if len(shape) == 1 else 1
    return axes


def split_samples(example: Named, size: int) -> list[Named]:
    """The example's first samples, in runs of `size`. The last run is filled up from the start."""
    count = min(len(array) for array in example.values())
    starts = range(0, min(count, MAX_SAMPLES * size), size)
    return [{name: array[np.arange(start, start + size) % count] for name, array in example.items()} for start in starts]
