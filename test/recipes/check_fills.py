"""Compares the fills of examples/research/backtest.py with the trades of a study that takes every signal."""

import numpy as np
import polars as pl
import pretick

fills, scores = pl.read_parquet("fills.parquet"), pl.read_parquet("scores.parquet")
study = pretick.study_scores(scores, latencies=["5ms"], thresholds=[0.5], execution={"spacing": "1ns", "horizon": "1ns"})
both = fills.join(pl.DataFrame(study.trades).cast({"side": pl.Int64}), on=["time", "side"], suffix="_study")
assert len(both) == len(fills), f"only {len(both)} of {len(fills)} fills follow a signal"
np.testing.assert_allclose(both["price"], both["price_study"], rtol=1e-12)
assert (both["price"] - both["touch"]).abs().max() > 0.005, "latency moved no fill's price"
assert fills["side"].cum_sum().abs().max() == 1
