"""Qlib's Alpha158 in polars, from its built-in rolling functions. The tests and the benchmark both use it."""

import polars as pl

WINDOWS = (5, 10, 20, 30, 60)
TINY = 1e-12
FLAT = 2e-5
col = pl.col


def candle() -> dict[str, pl.Expr]:
    open_, high, low, close = (col(name) for name in ("open", "high", "low", "close"))
    length = high - low + TINY
    upper = high - pl.max_horizontal(open_, close)
    lower = pl.min_horizontal(open_, close) - low
    shift = 2 * close - high - low
    return {
        "KMID": (close - open_) / open_,
        "KLEN": (high - low) / open_,
        "KMID2": (close - open_) / length,
        "KUP": upper / open_,
        "KUP2": upper / length,
        "KLOW": lower / open_,
        "KLOW2": lower / length,
        "KSFT": shift / open_,
        "KSFT2": shift / length,
        "OPEN0": open_ / close,
        "HIGH0": high / close,
        "LOW0": low / close,
        "VWAP0": (high + low + close) / 3 / close,
    }


def shared(w: int) -> dict[str, pl.Expr]:
    """What several features of one window read."""
    close = col("close")
    return {
        "mean": close.rolling_mean(w),
        "std": close.rolling_std(w),
        "slope": pl.rolling_cov(close, col("row").cast(pl.Float64), window_size=w) / (w * (w + 1) / 12),
        "top": col("high").rolling_max(w),
        "bottom": col("low").rolling_min(w),
        "top_at": col("high").arg_max().rolling("row", period=f"{w}i").cast(pl.Float64),
        "bottom_at": col("low").arg_min().rolling("row", period=f"{w}i").cast(pl.Float64),
        "ups": (col("change") > 0).cast(pl.Float64).rolling_mean(w),
        "downs": (col("change") < 0).cast(pl.Float64).rolling_mean(w),
        "gain": col("change").clip(0).rolling_sum(w),
        "loss": (-col("change")).clip(0).rolling_sum(w),
        "volume_gain": col("volume_change").clip(0).rolling_sum(w),
        "volume_loss": (-col("volume_change")).clip(0).rolling_sum(w),
    }


def rolling(w: int) -> dict[str, pl.Expr]:
    close, volume = col("close"), col("volume")
    s = {name: col(f"{name}{w}") for name in shared(w)}
    moved = s["gain"] + s["loss"] + TINY
    volume_moved = s["volume_gain"] + s["volume_loss"] + TINY

    def correlation(x: str, x_std: pl.Expr, y: str) -> pl.Expr:
        return pl.when(x_std > FLAT, col(y).rolling_std(w) > FLAT).then(pl.rolling_corr(x, y, window_size=w))

    return {
        "ROC": close.shift(w) / close,
        "MA": s["mean"] / close,
        "STD": s["std"] / close,
        "BETA": s["slope"] / close,
        "RSQR": pl.when(s["std"] > FLAT).then((s["slope"] / s["std"]) ** 2 * (w * (w + 1) / 12)),
        "RESI": (close - s["mean"] - s["slope"] * (w - 1) / 2) / close,
        "MAX": s["top"] / close,
        "MIN": s["bottom"] / close,
        "QTLU": close.rolling_quantile(0.8, "linear", window_size=w) / close,
        "QTLD": close.rolling_quantile(0.2, "linear", window_size=w) / close,
        "RANK": close.rolling_rank(w) / w,
        "RSV": (close - s["bottom"]) / (s["top"] - s["bottom"] + TINY),
        "IMAX": (s["top_at"] + 1) / w,
        "IMIN": (s["bottom_at"] + 1) / w,
        "IMXD": (s["top_at"] - s["bottom_at"]) / w,
        "CORR": correlation("close", s["std"], "log_volume"),
        "CORD": correlation("growth", col("growth").rolling_std(w), "volume_growth"),
        "CNTP": s["ups"],
        "CNTN": s["downs"],
        "CNTD": s["ups"] - s["downs"],
        "SUMP": s["gain"] / moved,
        "SUMN": s["loss"] / moved,
        "SUMD": (s["gain"] - s["loss"]) / moved,
        "VMA": volume.rolling_mean(w) / (volume + TINY),
        "VSTD": volume.rolling_std(w) / (volume + TINY),
        "WVMA": col("weighted_move").rolling_std(w) / (col("weighted_move").rolling_mean(w) + TINY),
        "VSUMP": s["volume_gain"] / volume_moved,
        "VSUMN": s["volume_loss"] / volume_moved,
        "VSUMD": (s["volume_gain"] - s["volume_loss"]) / volume_moved,
    }


def alpha158(bars: pl.DataFrame) -> pl.DataFrame:
    close, volume = col("close"), col("volume")
    growth = close / close.shift()
    by_window = {w: rolling(w) for w in WINDOWS}
    return (
        bars.lazy()
        .with_row_index("row")
        .with_columns(
            change=close.diff(),
            growth=growth,
            log_volume=(volume + 1).log(),
            volume_change=volume.diff(),
            volume_growth=(volume / volume.shift() + 1).log(),
            weighted_move=(growth - 1).abs() * volume,
        )
        .with_columns(**{f"{name}{w}": value for w in WINDOWS for name, value in shared(w).items()})
        .select(**candle(), **{f"{name}{w}": by_window[w][name] for name in by_window[5] for w in WINDOWS})
        .collect()
    )
