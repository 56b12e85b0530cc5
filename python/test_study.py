"""Run by test/ship/python-study.test.ts, which names the folders, and writes what the command finds to command.json."""

import json
import os
import unittest
from pathlib import Path

import numpy as np
import polars as pl
import pretick
import pyarrow as pa

RECORDINGS = Path(os.environ["RECORDINGS"])
EXAMPLE = Path(__file__).parents[1] / "examples/binance/pipeline.json"
START = 1_700_000_000 * 10**9
MS = 10**6


def random_quotes(rows=4000):
    random = np.random.default_rng(1)
    mid = 100 + 0.01 * random.integers(-1, 2, rows).cumsum()
    half = 0.005 * random.integers(1, 4, rows)
    time = START + MS * random.integers(1, 30, rows).cumsum()
    score = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    return pl.DataFrame({"time": time, "bid": mid - half, "ask": mid + half, "score": score})


def expected_trades(quotes, threshold, delay, horizon, spacing):
    """The rules of docs/replay.md as joins, for orders that the best level can fill."""
    quotes = quotes.select(pl.col("time").cast(pl.Int64), "bid", "ask", pl.col("score").fill_nan(None))
    signals = quotes.filter(pl.col("score").abs() > threshold).select("time", side=pl.col("score").sign().cast(pl.Int32))
    orders = []
    for time, side in signals.iter_rows():
        if not orders or side != orders[-1][1] or time - orders[-1][0] >= spacing:
            orders.append((time, side))
    book = quotes.select(pl.col("time").alias("at"), "bid", "ask")
    return (
        pl.DataFrame(orders, {"time": pl.Int64, "side": pl.Int32}, orient="row")
        .with_columns(fill_time=pl.col("time") + delay, valued=pl.col("time") + delay + horizon)
        .filter(pl.col("valued") < quotes["time"][-1])
        .join_asof(book, left_on="fill_time", right_on="at")
        .select("time", "side", "fill_time", "valued", price=pl.when(pl.col("side") > 0).then("ask").otherwise("bid"))
        .join_asof(book, left_on="valued", right_on="at")
        .select("time", "fill_time", "side", "price", exit=(pl.col("bid") + pl.col("ask")) / 2)
        .with_columns(edge_bp=1e4 * pl.col("side") * (pl.col("exit") / pl.col("price") - 1))
    )


class Test(unittest.TestCase):
    def check(self, study, quotes, horizon, spacing, fee):
        for result in study.results.to_pylist():
            expected = expected_trades(quotes, result["threshold"], int(result["delay_ns"]), horizon, spacing)
            trades = pl.DataFrame(study.trades).filter(latency=result["latency"], threshold=result["threshold"])
            self.assertGreater(len(expected), 50)
            for name in ("time", "fill_time", "side"):
                np.testing.assert_array_equal(trades[name].cast(pl.Int64), expected[name])
            for name in ("price", "exit", "edge_bp"):
                np.testing.assert_allclose(trades[name], expected[name], rtol=0, atol=1e-9)
            self.assertEqual(result["trades"], len(expected))
            self.assertEqual(result["signals"], (np.abs(quotes["score"].to_numpy()) > result["threshold"]).sum())
            self.assertAlmostEqual(result["net_edge_bp"], expected["edge_bp"].mean() - fee)
            self.assertAlmostEqual(result["hit_rate"], (expected["edge_bp"] > 1e-8).mean())
            self.assertLess(result["edge_bp_low"], result["edge_bp_high"])

    def test_scores_are_traded_as_polars_does_it(self):
        quotes = random_quotes()
        study = pretick.study_scores(
            quotes,
            latencies=["0", "7ms", "40ms"],
            thresholds=np.array([0, 0.5, 2]),
            execution={"horizon": "200ms", "spacing": "50ms", "feeBp": 1},
        )
        self.assertEqual(study.results["threshold"].to_pylist(), [0] * 3 + [0.5] * 3 + [2] * 3)
        self.assertEqual((study.ticks, study.resolution_ns), (4000, MS))
        self.check(study, quotes, 200 * MS, 50 * MS, 1)

    def test_a_pipeline_trades_as_polars_does_it_from_a_checkpoint(self):
        file = json.loads(EXAMPLE.read_text())
        file["model"]["file"] = EXAMPLE.with_name("model.onnx")
        file["execution"]["notional"] = 0.001
        pipeline = pretick.Pipeline(file)
        start = pipeline.checkpoint(RECORDINGS / "spot_ethusdt_20240808.gz")
        day = RECORDINGS / "spot_ethusdt_20240809.gz"
        study = pipeline.study(day, start=start, latencies=["0", "10ms"], thresholds=[0.5, 1], service="0")
        self.check(study, pl.DataFrame(pipeline.run(day, start=start)), 1000 * MS, 100 * MS, 1)

    def test_a_pipeline_gives_the_commands_figures_on_inverse_contracts(self):
        command = json.loads(Path("command.json").read_text())
        study = pretick.Pipeline(EXAMPLE).study(RECORDINGS / "cm_btcusd_perp_20240808.gz", service="2us")
        self.assertEqual((study.ticks, study.resolution_ns), (command["ticks"], command["resolutionNs"]))
        for ours, theirs in zip(study.results.to_pylist(), command["latencies"], strict=True):
            self.assertEqual(
                [ours[name] for name in ("latency", "fill_rate", "edge_bp", "edge_bp_high", "baseline_edge_bp")],
                [theirs["label"], theirs["fillRate"], theirs["edgeBp"], theirs["edgeBpInterval"][1], theirs["baseline"]["edgeBp"]],
            )

    def test_stale_prices_are_not_traded(self):
        quotes = random_quotes(200)
        words = pl.Series(["stale"] * 100 + ["ready"] * 100)
        for status in (words, words.cast(pl.Categorical)):
            trades = pretick.study_scores(quotes.with_columns(status=status), latencies="0").trades
            self.assertEqual(trades["time"].cast(pa.int64())[0].as_py(), quotes[100:].drop_nans()["time"][0])

    def test_a_study_without_trades_has_the_same_columns(self):
        quotes = random_quotes(200)
        frame = quotes.with_columns(pl.col("time").cast(pl.Datetime("ns")).dt.cast_time_unit("ms")).to_pandas()
        some = pretick.study_scores(frame.set_index("time"), frame[["score"]].to_numpy(np.float32), latencies="0")
        none = pretick.study_scores(quotes, thresholds=[99])
        self.assertEqual(some.trades["time"].cast(pa.int64())[0].as_py(), quotes["time"][0])
        self.assertEqual((none.trades.num_rows, none.results["edge_bp"].null_count), (0, 4))
        self.assertEqual((none.trades.schema, none.results.schema), (some.trades.schema, some.results.schema))

    def test_faults_are_named(self):
        quotes = random_quotes(20)
        for message, table, options in [
            ("no column ask, only time, bid, score", quotes.drop("ask"), {}),
            ("column bid must hold numbers", quotes.with_columns(bid=pl.lit("low")), {}),
            ("too small for nanoseconds", quotes.with_columns(pl.col("time") // MS), {}),
            ("time must hold timestamps", quotes.with_columns(pl.col("time") / 1e9), {}),
            ("status is 'open'", quotes.with_columns(status=pl.lit("open")), {}),
            (r"20 rows, and the scores have the shape \(5,\)", quotes, {"scores": np.zeros(5)}),
            ("finite numbers", quotes, {"thresholds": [np.nan]}),
            ("time goes back by .* at row 1", quotes.reverse(), {}),
            ("service is 2, which is not a time", quotes, {"service": 2}),
        ]:
            with self.subTest(message), self.assertRaisesRegex(pretick.PretickError, message):
                pretick.study_scores(table, **options)
