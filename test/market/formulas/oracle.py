"""Answers with polars. Input and output are a line of JSON, then columns of float64 of one length, NaN for null."""

import json
import math
import operator
import sys
from pathlib import Path

import numpy as np
import polars as pl

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[3] / "bench" / "peers"))
from alpha158 import alpha158

col = pl.col


def strict(value: pl.Expr, *arguments: pl.Expr) -> pl.Expr:
    return pl.when(*(argument.is_not_null() for argument in arguments)).then(value)


ELEMENTWISE = {
    **{
        name: getattr(pl.Expr, name)
        for name in ["abs", "sqrt", "exp", "log", "log1p", "tanh", "sin", "cos", "floor", "ceil", "round", "sign"]
    },
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda a, b: strict((a != 0) & (b != 0), a, b),
    "or": lambda a, b: strict((a != 0) | (b != 0), a, b),
    "not": lambda a: a == 0,
    "pow": lambda a, b: a.pow(b),
    "min": lambda a, b: strict(pl.min_horizontal(a, b), a, b),
    "max": lambda a, b: strict(pl.max_horizontal(a, b), a, b),
    "clip": lambda x, low, high: x.clip(low, high),
    "where": lambda c, a, b: strict(pl.when(c != 0).then(a).otherwise(b), c),
    "isNan": pl.Expr.is_null,
    "fillNan": lambda x, v: x.fill_null(v),
}
BUILT_IN = {
    f"rolling{name}": f"rolling_{name.lower()}" for name in ["Sum", "Mean", "Min", "Max", "Median", "Quantile", "Rank"]
}


def windowed(frame: pl.DataFrame, step: dict) -> tuple[pl.Series, pl.Series]:
    """A window function's values, and the size of the numbers whose rounding they carry."""
    name, rows, millis = step["function"], step.get("rows"), step.get("millis")
    frame = frame.select("row", "time", "distinct", x=col(step["of"][0]), y=col(step["of"][-1]))
    x, y = col("x"), col("y")
    # polars lets a row see later rows of the same time, so `distinct` sets them a nanosecond apart.
    index, period = ("row", f"{rows}i") if rows else ("distinct", f"{millis * 1000 - 500}us")
    largest = x.abs().max()

    if name in ("lag", "diff", "pctChange"):
        if rows:
            past = frame["x"].shift(rows)
        else:
            then = frame.select(then=col("time") - pl.duration(milliseconds=millis, time_unit="ns"))
            past = then.join_asof(frame, left_on="then", right_on="time")["x"]
        value = {"lag": past, "diff": frame["x"] - past, "pctChange": (frame["x"] - past) / past}[name]
        return value, pl.Series([1.0] * len(frame))
    if name == "ema":
        value = x.ewm_mean(span=rows, ignore_nulls=True) if rows else x.ewm_mean_by("time", half_life=f"{millis}ms")
        return frame.select(value=strict(value, x), size=largest).get_columns()
    if name == "decayedSum":
        seen = frame["time"].cast(pl.Int64).to_numpy() / 1e6
        weights = np.tril(np.exp(np.minimum(seen[None, :] - seen[:, None], 0) / millis))
        value = pl.Series(weights @ frame["x"].fill_null(0).to_numpy())
        return frame.select(value=strict(pl.lit(value), x), size=100 * largest).get_columns()

    # Each window's moments are taken afresh, about its first value, so the oracle has no error that grows.
    clock = col("row").cast(pl.Float64) if rows else col("time").cast(pl.Int64)
    u, v, t = x - x.first(), y - y.first(), (clock - clock.first()) / (1 if rows else 1e9)
    du, dv, dt = u - u.mean(), v - v.mean(), t - t.mean()
    slope = (du * dt).sum() / (dt * dt).sum()
    cancelling = largest / u.std() + y.abs().max() / v.std()
    value, size = {
        "rollingStd": (u.std(), largest),
        "rollingVar": (u.var(), largest * u.std()),
        "rollingZscore": (du.last() / u.std(), cancelling),
        "rollingCov": ((du * dv).sum() / (pl.len() - 1), largest * v.std() + y.abs().max() * u.std()),
        "rollingCorr": (pl.corr(u, v), cancelling),
        "rollingSlope": (slope, largest / t.std()),
        "rollingRsquared": (pl.corr(u, t) ** 2, cancelling),
        "rollingResidual": (du.last() - slope * dt.last(), largest),
        "rollingArgMin": (x.arg_min(), pl.len()),
        "rollingArgMax": (x.arg_max(), pl.len()),
    }.get(name, (pl.len(), pl.len()))
    holes = x.null_count() + y.null_count()
    windows = frame.rolling(index, period=period).agg(value=value, size=size, holes=holes)
    if name in BUILT_IN:
        options = {key: step[key] for key in ("quantile", "interpolation") if key in step}
        if rows:
            value = getattr(x, BUILT_IN[name])(window_size=rows, **options)
        else:
            value = getattr(x, f"{BUILT_IN[name]}_by")("distinct", window_size=period, **options)
        windows = windows.with_columns(frame.select(value=value, size=largest))
    whole = pl.lit(True) if name == "rollingCount" else col("holes") == 0
    return windows.select(pl.when(whole).then("value"), "size").get_columns()


def formulas(frame: pl.DataFrame, job: dict) -> pl.DataFrame:
    """Each step is one function, of columns that the caller gives."""
    nanos = (col("millis") * 1e6).cast(pl.Int64)
    frame = frame.with_row_index("row").with_columns(
        time=nanos.cast(pl.Datetime("ns")),
        distinct=(nanos + pl.int_range(pl.len()).over("millis")).cast(pl.Datetime("ns")),
    )
    answers = {}
    for step in job["steps"]:
        if step["function"] in ELEMENTWISE:
            arguments = [col(of) if isinstance(of, str) else pl.lit(of, pl.Float64) for of in step["of"]]
            value = frame.with_columns(value=ELEMENTWISE[step["function"]](*arguments))["value"]
            size = pl.Series([0.0] * len(frame))
        else:
            value, size = windowed(frame, step)
        value = value.cast(pl.Float64)
        # A denormal number counts as 0.
        answers[step["name"]] = value * ~(value.abs() < sys.float_info.min)
        answers[f"{step['name']} size"] = size.cast(pl.Float64)
    return pl.DataFrame(answers)


def lead_lag(frame: pl.DataFrame, job: dict) -> pl.DataFrame:
    """examples/lead-lag from each instrument's own rows. Times are in ns from a whole second."""
    frame = frame.with_columns(col("time").cast(pl.Int64))
    eth, btc = (frame.filter(col("instrument") == number) for number in (0, 1))
    rows = (
        pl.DataFrame({"time": job["times"]})
        .join_asof(eth.select("time", "mid", "imbalance"), on="time")
        .join_asof(btc.select("time", btc="mid"), on="time")
        .with_columns(clock=col("time").cast(pl.Datetime("ns")), ratio=(col("btc") / col("mid")).log())
    )
    mid = col("mid")
    lead = 1e4 * (col("btc") / col("btc").shift(10) - 1)
    low, high = mid.rolling_min(50), mid.rolling_max(50)
    fading = {"alpha": 1 - math.exp(-0.01 / 2), "ignore_nulls": True}
    ratio = col("ratio") - col("ratio").drop_nulls().first()
    return rows.select(
        "imbalance",
        lead=lead,
        behind=lead - 1e4 * (mid / mid.shift(10) - 1),
        stretch=(ratio - ratio.ewm_mean(**fading)) / ratio.ewm_std(bias=True, **fading),
        range=((mid - low) / (high - low)).fill_nan(0.5),
        calm=pl.when(lead > 0).then((mid - mid.first()).std().rolling("clock", period="5s")).otherwise(-lead.abs()),
        ahead=1e4 * (mid.shift(-100) / mid - 1),
    )


def main() -> None:
    job = json.loads(sys.stdin.buffer.readline())
    values = np.frombuffer(sys.stdin.buffer.read()).reshape(len(job["columns"]), -1)
    frame = pl.DataFrame(dict(zip(job["columns"], values, strict=True))).fill_nan(None)
    answer = {"formulas": formulas, "lead-lag": lead_lag, "alpha158": lambda bars, _: alpha158(bars)}[job["task"]]
    result = answer(frame, job).cast(pl.Float64)
    sys.stdout.buffer.write(json.dumps(result.columns).encode() + b"\n")
    for column in result:
        sys.stdout.buffer.write(column.to_numpy().tobytes())


main()
