"""Times Alpha158 in polars and KunQuant, each on one thread, and compares their values with Pretick's.

features.py FOLDER CACHE. FOLDER has `bars` (five columns) and `ours` (the first rows of 158), both float64.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

os.environ["POLARS_MAX_THREADS"] = "1"
sys.dont_write_bytecode = True

import numpy as np
import polars as pl
from alpha158 import WINDOWS, alpha158
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.predefined.Alpha158 import AllData
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

COLUMNS = ("open", "high", "low", "close", "volume")


def timed(work: Callable[[], Any]) -> tuple[list[float], Any]:
    """The seconds of a first call, and of a second after the first one's result has been freed."""
    seconds = []
    for _ in range(2):
        result = None
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return seconds, result


def kunquant_library(cache: Path) -> Any:
    """Its own Alpha158, in float64. It takes seconds to compile, so it is kept."""
    name = f"alpha158_{version('KunQuant').replace('.', '_')}"
    built = cache / name / f"{name}.so"
    if built.exists():
        return KunRunner.Library.load(str(built))
    builder = Builder()
    with builder:
        bar = {column: Input(column) for column in COLUMNS}
        typical = (bar["high"] + bar["low"] + bar["close"]) / 3
        prices = [("OPEN", bar["open"]), ("HIGH", bar["high"]), ("LOW", bar["low"]), ("VWAP", typical)]
        config = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {"windows": list(WINDOWS)}}
        for value, feature in zip(*AllData(**bar, vwap=typical).build(config), strict=True):
            Output(value, feature)
    config = KunCompilerConfig(dtype="double", input_layout="TS", output_layout="TS", split_source=100)
    cache.mkdir(parents=True, exist_ok=True)
    modules = [("alpha158", Function(builder.ops), config)]
    return cfake.compileit(modules, name, cfake.CppCompilerConfig(), tempdir=str(cache), keep_files=True)


def main() -> None:
    folder, cache = (Path(argument) for argument in sys.argv[1:])
    bars = dict(zip(COLUMNS, np.fromfile(folder / "bars").reshape(len(COLUMNS), -1), strict=True))
    ours = np.fromfile(folder / "ours").reshape(158, -1)
    rows = len(bars["close"])

    def report(name: str, seconds: list[float], rows: int, values: dict[str, np.ndarray]) -> None:
        end = ours.shape[1]
        differing = [
            feature
            for feature, mine in zip(names, ours, strict=True)
            if not np.allclose(values[feature][60:end], mine[60:], rtol=1e-6, atol=1e-6, equal_nan=True)
        ]
        first, second = (1e9 * each / rows for each in seconds)
        print(json.dumps({"name": name, "nanos": first, "secondNanos": second, "differing": differing}))

    frame = pl.DataFrame(bars)
    names = alpha158(frame.head(1000)).columns
    seconds, table = timed(lambda: alpha158(frame))
    report(f"polars {pl.__version__}", seconds, rows, {name: table[name].to_numpy() for name in names})
    table = None

    library = kunquant_library(cache)
    module = library.getModule("alpha158")
    executor = KunRunner.createSingleThreadExecutor()
    # The same bars, cut into 64 histories.
    length = rows // 64
    histories = {name: values[: length * 64].reshape(64, length).T for name, values in bars.items()}
    # Its vectors run across instruments. Given only one, version 0.1.12 did not finish, so copies fill the vector.
    for instruments, lanes in ((1, [0] * module.blocking_len), (64, list(range(64)))):
        inputs = {name: values[:, lanes].copy() for name, values in histories.items()}
        seconds, out = timed(lambda i=inputs, n=length: KunRunner.runGraph(executor, module, i, 0, n))
        title = f"KunQuant {version('KunQuant')}, {instruments} instrument{'s' * (instruments > 1)}"
        report(title, seconds, length * instruments, {name: values[:, 0] for name, values in out.items()})
        out = None


main()
