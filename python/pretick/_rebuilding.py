"""What a compiled model does with its source: quantizing, and saving in other forms."""

import io
import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._bundle import Json, PretickError
from ._examples import feature_names, select_columns, to_array
from ._source import FilePath, Source, call

# The compiler reads no more.
MAX_SAMPLES = 20_000


def replace_file(path: FilePath, data: bytes) -> None:
    """A reader finds the old file or the new one, and never a part."""
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with open(draft, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise PretickError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()


def refuse_other_ending(path: FilePath, advice: str) -> None:
    """Under such a name, a bundle would be taken for what it is not."""
    if (ending := Path(path).suffix.lower()) in (".json", ".onnx"):
        raise PretickError(f"save() writes a bundle, not a {ending} file: end the name in .ptk. {advice}")


def _encode_samples(data: Any, inputs: Sequence[str], features: Sequence[str] | None) -> bytes:
    if not isinstance(data, Mapping):
        given = data if isinstance(data, tuple) else (data,)
        if len(given) != len(inputs):
            raise PretickError(f"the model takes the inputs {list(inputs)}: give the data as a dict with an array for each")
        data = dict(zip(inputs, given, strict=True))
    arrays: dict[str, Any] = {}
    for name, value in data.items():
        columns = select_columns(value, features) if features and feature_names(value) else None
        arrays[name] = np.ascontiguousarray(np.atleast_1d(to_array(value, columns))[:MAX_SAMPLES])
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def quantize_source(
    source: Source, data: Any, inputs: Sequence[str], features: Sequence[str] | None, **request: Any
) -> tuple[bytes, Json]:
    if request["max_error"] is None and request["precision"] is None:
        raise PretickError("quantizing needs a budget of error, or a precision to force: give max_error or precision")
    if isinstance(data, str | os.PathLike):
        bundle, report = call("quantize", source, data=data, **request)
    else:
        bundle, report = call("quantize", source, {"data.npz": _encode_samples(data, inputs, features)}, **request)
    if not bundle:
        errors = [float(variant["error"]) for variant in report["frontier"][1:]]
        closest = f"the least error was {min(errors):.2%}" if errors else "no layer can take less precision"
        aim = f"{request['precision']} does not keep" if request["precision"] else "no faster variant keeps"
        raise PretickError(f"{aim} the error within {report['maxError']:.2%}: {closest}")
    return bundle, report
