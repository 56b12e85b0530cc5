"""pyarrow, which is imported on first use: models and ticks do not need it."""

import importlib
from typing import Any, TypeAlias

from ._bundle import PretickError

# A `pyarrow.Table`. That package has no types.
ArrowTable: TypeAlias = Any


def import_arrow() -> Any:
    try:
        return importlib.import_module("pyarrow")
    except ImportError as error:
        raise PretickError("tables need pyarrow: `pip install pyarrow`") from error
