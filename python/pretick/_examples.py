"""Reads what users give as data: arrays, tensors, and the frames of pandas, polars and Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._bundle import PretickError
from ._feature_columns import feature_columns

Array = NDArray[Any]


def column_names(data: Any) -> list[Any] | None:
    """None unless `data` is a frame."""
    names = getattr(data, "column_names", None) or getattr(data, "columns", None)
    return None if names is None else list(names)


def feature_names(data: Any) -> list[str] | None:
    """A frame's columns, unless they are only numbered."""
    names = column_names(data)
    return names if names and all(isinstance(name, str) for name in names) else None


def select_columns(frame: Any, wanted: Sequence[str]) -> list[str]:
    """The frame's columns for a model's features, in the model's order."""
    names = feature_names(frame) or []
    return [names[place] for place in feature_columns(tuple(wanted), "rewritten", tuple(names))]


def categories_of(column: Any) -> Any:
    """None unless it is a category column of pandas."""
    return getattr(getattr(column, "dtype", None), "categories", None)


def _column(frame: Any, name: Any, by_code: bool) -> Array:
    column = frame[name]
    if np.ndim(column) != 1:
        raise PretickError(f"the frame has several columns named {name!r}")
    categories = categories_of(column)
    if categories is not None and (by_code or categories.dtype.kind not in "iuf"):
        return np.where(column.cat.codes < 0, np.nan, column.cat.codes)
    values = np.asarray(column)
    if values.dtype.kind not in "biuf":
        held = getattr(column, "dtype", values.dtype)
        raise PretickError(f"column {name!r} holds {held}, and a model takes numbers, or the codes of a category column")
    return values


def to_array(data: Any, columns: Sequence[Any] | None = None, by_code: bool = False) -> Array:
    """A category column gives its values if they are numbers, and otherwise, or `by_code`, its codes."""
    if columns := columns or column_names(data):
        return np.column_stack([_column(data, name, by_code) for name in columns])
    if hasattr(data, "detach"):
        data = data.detach().cpu()
    try:
        array = np.asarray(data)
    except (ValueError, TypeError) as error:
        raise PretickError(f"this {type(data).__name__} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise PretickError(f"expected an array, a tensor or a frame of numbers, not {type(data).__name__} of {array.dtype}")
    return array
