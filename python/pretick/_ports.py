"""NumPy views of a session's memory, and the checks on what is copied there."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._bundle import Json, PretickError
from ._native import Memory

Arrays = Mapping[str, NDArray[Any]]
Values = Mapping[str, ArrayLike]


class TensorInfo(NamedTuple):
    name: str
    dtype: str
    dims: tuple[int, ...]


def describe(ports: Iterable[Json]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(port["name"], port["dtype"], tuple(port["dims"])) for port in ports)


def views_of(memory: Memory, ports: Iterable[Json]) -> dict[str, NDArray[Any]]:
    return {port["name"]: np.ndarray(port["dims"], port["dtype"], memory.data, port["offset"]) for port in ports}


def quote_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "no inputs"


def _converted(name: str, value: ArrayLike, target: NDArray[Any]) -> NDArray[Any]:
    """Refuses what NumPy would otherwise broadcast, wrap, truncate or parse."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise PretickError(f"input {name!r} is not an array: {error}") from error
    if array.dtype.kind not in ("biuf" if target.dtype.kind == "b" else "iuf"):
        raise PretickError(f"input {name!r} takes numbers, not {array.dtype}")
    if array.squeeze().shape not in (target.squeeze().shape, (target.size,)):
        raise PretickError(f"input {name!r} has shape {target.shape}, so it cannot take {array.shape}")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(target.dtype)
    # Python compares integers and floats exactly, and NumPy does not.
    if target.dtype.kind != "f" and converted.tolist() != array.tolist():
        raise PretickError(f"input {name!r} is {target.dtype}, which cannot hold these values exactly")
    return converted.reshape(target.shape)


def copy_all(method: str, values: Values, arrays: Arrays, partial: bool = False) -> None:
    """Checks what a user gave to `method` and copies it in. Unless `partial`, every input must be given."""
    if type(values) is not dict or values.keys() != arrays.keys():
        check_names(method, values, arrays, partial)
    for name, value in values.items():
        target = arrays[name]
        if type(value) is np.ndarray and value.dtype is target.dtype and value.shape == target.shape:
            target[...] = value
        else:
            target[...] = _converted(name, value, target)


def check_names(method: str, values: object, arrays: Mapping[str, object], partial: bool) -> None:
    if not isinstance(values, Mapping):
        faults = [f"expected a dict with values for each input, not {type(values).__name__}"]
    else:
        faults = [f"there is no input {name!r} here" for name in values if name not in arrays]
        faults += [f"input {name!r} is missing" for name in arrays if name not in values and not partial]
    if faults:
        raise PretickError(f"{faults[0]}; {method}() takes {quote_names(arrays)}")
