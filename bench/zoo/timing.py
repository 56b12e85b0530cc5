"""What the Python benchmarks share: inputs for a case, a clock, and rows of a table."""

import statistics
from collections.abc import Callable
from time import perf_counter

import numpy as np
from cases import Case, Tensors
from numpy.lib.stride_tricks import sliding_window_view


def times_of(run: Callable[[], object], seconds: float, before: Callable[[], object] = lambda: None) -> list[float]:
    """`before` is off the clock."""
    times: list[float] = []
    end = perf_counter() + seconds
    while len(times) < 3 or perf_counter() < end:
        before()
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return times


def median_seconds(run: Callable[[], object], seconds: float) -> float:
    return statistics.median(times_of(run, seconds))


def window_of(case: Case) -> int:
    return case.inputs[case.window][1] if case.window else 1


def random_series(case: Case, answers: int) -> Tensors:
    """The inputs beside a window are early, and have one value."""
    shapes = {name: (1 if case.window else answers, *shape[1:]) for name, shape in case.inputs.items()}
    if case.window:
        shapes[case.window] = (answers + window_of(case) - 1, *case.inputs[case.window][2:])
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def as_batch(case: Case, series: Tensors, answers: int) -> Tensors:
    if not case.window:
        return series
    windows = np.moveaxis(sliding_window_view(series[case.window], window_of(case), 0), -1, 1)
    return {name: windows.copy() if name == case.window else rows.repeat(answers, 0) for name, rows in series.items()}


def micros(seconds: float) -> str:
    return f"{float(f'{seconds * 1e6:.3g}'):,g} µs"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
