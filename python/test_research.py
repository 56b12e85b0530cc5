"""Run by test/ship/research.test.ts, which writes what Node's live pipeline makes of the same recordings."""

import gzip
import io
import json
import os
import pickle
import shutil
import signal
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pretick
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from pretick import EventFlag, EventKind

GIVEN = json.loads(Path("given.json").read_text())
MARKET = Path(GIVEN["market"])
DAYS = [MARKET / f"binance/spot_ethusdt_2024080{day}.gz" for day in (8, 9)]
BTC = MARKET / "binance/spot_btcusdt_20240808.gz"
ORDERS = MARKET / "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst"
DEEP = {"features": ["imbalance(10)", "spread"]}
BARS = {"features": ["total = rollingSum(column(close), 2)", "side = mid"], "labels": ["next = future(mid, 1)"]}


def bits(table):
    """All but the labels, which end where a call does."""
    numbers = [name for name in table.column_names if name != "status" and not name.startswith("label(")]
    return {"status": table["status"].to_pylist(), **{name: table[name].to_numpy().tobytes() for name in numbers}}


def statuses(table):
    return set(table["status"].to_pylist())


def without_node():
    return mock.patch.object(subprocess, "Popen", side_effect=AssertionError("Node was started"))


def prices(count):
    events = np.zeros(count, pretick.EVENT)
    events["time"], events["price"] = 10**18 + 10**6 * np.arange(count), 100 + np.arange(count) % 7
    events["kind"], events["flags"] = EventKind.PRICE, EventFlag.END
    return events


def bars():
    times = pd.date_range("2024-01-01", periods=5, freq="min", tz="UTC")
    return pd.DataFrame({"time": times, "close": [1.0, 2, 4, 8, 16]})


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def refused(self, message):
        return self.assertRaisesRegex(pretick.PretickError, message)

    def assert_same(self, table, expected):
        ours, theirs = bits(table), bits(expected)
        self.assertEqual([name for name in theirs if ours[name] != theirs[name]], [])


class Recordings(Case):
    def assert_live(self, table, file):
        live = np.fromfile(file).reshape(table.num_rows, -1)
        np.testing.assert_array_equal(table["time"].cast(pa.int64()), live[:, 0].view(np.int64))
        self.assertEqual(table["status"].to_pylist(), [pretick.STATUSES[int(status)] for status in live[:, 1]])
        for name, column in zip(table.column_names[3:], live[:, 2:].T, strict=False):
            np.testing.assert_array_equal(table[name], column, name)
        self.assertGreater(table["status"].to_pylist().count("ready"), 10_000)

    def test_rows_are_the_live_pipelines_and_a_second_run_needs_no_node(self):
        table = pretick.Pipeline(GIVEN["example"]).run(DAYS)
        table.validate(full=True)
        self.assert_live(table, "example.rows")
        with without_node():
            self.assert_same(pretick.Pipeline(GIVEN["example"]).run(DAYS), table)

    def test_instruments_are_merged_as_node_merges_them(self):
        pipeline = pretick.Pipeline("pair.json")
        table = pipeline.run(eth=DAYS[0], btc=BTC)
        self.assert_live(table, "pair.rows")
        self.assert_same(pipeline.run({"btc": [BTC], "eth": str(DAYS[0])}), table)
        self.assert_same(pipeline.run("pair.events"), table)
        events = np.fromfile("pair.events", pretick.EVENT)
        self.assert_same(pipeline.run(eth=DAYS[0], btc=events[events["instrument"] == 1]), table)

    def test_the_command_writes_the_same_rows(self):
        frame = pretick.Pipeline(GIVEN["example"]).run(DAYS).to_pandas()
        written = pq.read_table("features.parquet").to_pandas().dropna()
        usable = frame[(frame.status == "ready") & frame["label(1s)"].notna()]
        np.testing.assert_array_equal(written.time_ns, usable.time.astype("int64"))
        np.testing.assert_array_equal(written.iloc[:, 1:], usable[written.columns[1:]])
        signals = pl.read_parquet("signals.parquet")
        np.testing.assert_array_equal(signals["score"], frame.score)
        self.assertEqual(signals["status"].to_list(), frame.status.tolist())

    def test_a_day_goes_on_from_a_snapshot(self):
        pipeline = pretick.Pipeline(GIVEN["example"])
        whole = pipeline.run(DAYS)
        rest = whole.slice(pipeline.run(DAYS[0]).num_rows)
        snapshot = pickle.loads(pickle.dumps(pipeline)).snapshot()
        Path("python.snapshot").write_bytes(snapshot)
        self.assert_same(pipeline.run(DAYS[1], start=snapshot), rest)
        pipeline.restore(snapshot)
        for _ in range(2):
            self.assert_same(pipeline.run(DAYS[1]), rest)

    def test_a_checkpoint_gives_other_features_the_book(self):
        checkpoint = pretick.Pipeline(GIVEN["example"]).checkpoint(DAYS[0])
        pipeline = pretick.Pipeline(DEEP)
        self.assertNotIn("ready", statuses(pipeline.run(DAYS[1])))
        table, whole = pipeline.run(DAYS[1], start=checkpoint), pipeline.run(DAYS)
        self.assertIn("ready", statuses(table))
        self.assert_same(table, whole.slice(whole.num_rows - table.num_rows))
        chained = pipeline.checkpoint(DAYS[1], start=checkpoint)
        last = prices(1)
        last["time"], last["kind"] = whole["time"][-1].value, EventKind.TIME
        self.assert_same(pipeline.run(last, start=chained), pipeline.run(last, start=pipeline.checkpoint(DAYS)))

    def test_a_book_that_may_have_missed_a_message_is_not_trusted(self):
        pipeline, lines = pretick.Pipeline(DEEP), gzip.decompress(DAYS[1].read_bytes()).splitlines(keepends=True)
        (self.folder / "late.txt").write_bytes(b"".join(lines[1:500]))
        checkpoint = pipeline.checkpoint(DAYS[0])
        self.assertEqual(statuses(pipeline.run(self.folder / "late.txt", start=checkpoint)), {"gap"})
        pipeline.restore(checkpoint)
        pipeline.tick(prices(0))
        self.assertEqual(statuses(pipeline.run(self.folder / "late.txt", start=pipeline.snapshot())), {"gap"})

    def test_a_checkpoint_at_any_message_leaves_the_same_book(self):
        pipeline = pretick.Pipeline(DEEP)
        for file in ("orders.events", "pair.events"):
            events = np.fromfile(file, pretick.EVENT)
            events = events[events["instrument"] == 0]
            whole, ends = pipeline.run(events), np.flatnonzero(events["flags"] & EventFlag.END)
            self.assertIn("ready", statuses(whole))
            for row in np.random.default_rng(1).integers(len(ends) - 1, size=4):
                start = pipeline.checkpoint(events[: ends[row] + 1])
                rest = pipeline.run(events[ends[row] + 1 :], start=start)
                self.assert_same(rest.drop_columns("restart"), whole.slice(row + 1).drop_columns("restart"))
        self.assert_same(pipeline.run(ORDERS), pipeline.run("orders.events"))

    def test_days_and_sweeps_spread_over_dask(self):
        sweep = [pretick.Pipeline(DEEP), pretick.Pipeline(GIVEN["example"])]
        jobs = [(pipeline, *day) for pipeline in sweep for day in zip(DAYS, [None, sweep[0].checkpoint(DAYS[0])], strict=True)]
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None)
        with cluster, Client(cluster) as client:
            tables = client.gather([client.submit(pipeline.run, day, start=start) for pipeline, day, start in jobs])
        for table, (pipeline, day, start) in zip(tables, jobs, strict=True):
            self.assert_same(table, pipeline.run(day, start=start))


class Cache(Case):
    def setUp(self):
        super().setUp()
        self.pipeline, self.file = pretick.Pipeline(BARS), self.folder / "bars.csv"
        self.enterContext(mock.patch.dict(os.environ, PRETICK_CACHE=str(self.folder / "cache")))
        bars().to_csv(self.file, index=False)

    def entries(self):
        return list(self.folder.glob("cache/research/*"))

    def test_it_goes_by_content_and_survives_damage(self):
        table, stamp = self.pipeline.run(self.file), self.file.stat()
        [entry] = self.entries()
        whole = entry.read_bytes()
        for damaged in (whole[:-9], whole[:40] + b"\xff" + whole[41:]):
            entry.write_bytes(damaged)
            self.assert_same(self.pipeline.run(self.file), table)
            self.assertEqual(entry.read_bytes(), whole)
        self.file.write_text(self.file.read_text().replace("16.0", "17.0"))
        os.utime(self.file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
        self.assertEqual(self.pipeline.run(self.file)["total"][-1].as_py(), 25)

    def test_it_keeps_to_its_limit_and_keeps_no_failure(self):
        self.pipeline.run(self.file)
        [first] = self.entries()
        with mock.patch.dict(os.environ, PRETICK_RESEARCH_CACHE_GB=str(1.5 * first.stat().st_size / 2**30)):
            self.pipeline.run(bars())
        self.file.write_text("time,close\n2024-01-01,1\n2024-01-02,x\n")
        with self.refused('bars.csv: line 3: close is "x"'):
            self.pipeline.run(self.file)
        self.assertEqual(len(self.entries()), 1)
        self.assertFalse(first.exists())


class Tables(Case):
    def test_bars_come_in_any_library(self):
        pipeline, frame = pretick.Pipeline(BARS), bars()
        table = pipeline.run(frame)
        np.testing.assert_array_equal(table["total"], [np.nan, 3, 6, 12, 24])
        np.testing.assert_array_equal(table["label(next)"], [2, 4, 8, 16, np.nan])
        self.assertEqual(pl.from_arrow(table)["signal(side)"].to_list(), [0] * 5)
        records = frame.assign(time=frame.time.dt.tz_localize(None)).to_records(index=False)
        unnamed = frame.set_index("time").rename_axis(None)
        for data in (pl.from_pandas(frame.assign(symbol="X")), records, unnamed, [pa.table(frame[:2]), frame[2:]]):
            self.assert_same(pipeline.run(data), table)

    def test_options_change_the_events(self):
        table = pretick.Pipeline({**BARS, "data": {"barStamp": "start"}}).run(bars())
        self.assertEqual(table["time"].to_pylist(), (bars().time + pd.Timedelta("1min")).tolist())

    def test_events_come_in_any_library(self):
        pipeline, events = pretick.Pipeline({"features": ["diff(mid)"]}), prices(70_000)
        frame = pd.DataFrame(events)[["time", "kind", "flags", "price"]]
        stamped = pl.from_pandas(frame).with_columns(pl.col("time").cast(pl.Datetime("ns")), pl.col("kind").cast(int))
        with without_node():
            table = pipeline.run(events)
            np.testing.assert_array_equal(table["diff(mid)"][1:], np.diff(events["price"]))
            for data in (frame, stamped, pa.table(frame), [events[:9], frame[9:]]):
                self.assert_same(pipeline.run(data), table)
            self.assertEqual(pipeline.run(events[:0]).schema, table.schema)

    def test_a_fault_is_named(self):
        one, pair, events = pretick.Pipeline(BARS), pretick.Pipeline("pair.json"), pd.DataFrame(prices(3))
        falling = prices(3000)[::-1]
        for call, message in [
            (lambda: one.run(np.zeros((4, 2))), r"shape \(4, 2\), and its columns have no names"),
            (lambda: one.run(prices(4).reshape(2, 2)), "one axis"),
            (lambda: one.run(3), "is a int"),
            (lambda: one.run(), "give some data"),
            (lambda: one.run("absent.gz"), "cannot read absent.gz"),
            (lambda: one.run(bars().rename(columns={"close": "last"})), "the data: it has no column close"),
            (lambda: one.run(bars().iloc[[0, 2, 1]]), "the data: row 3: .* out of order"),
            (lambda: one.run(events.drop(columns="flags")), "needs one column 'flags'"),
            (lambda: one.run(events.astype({"time": float})), "'time' has the type double"),
            (lambda: one.run(events.assign(kind=300)), "'kind' does not fit uint8"),
            (lambda: one.run(falling), "event 1001: .* goes back"),
            (lambda: one.run([prices(1), bars()]), "mixes events with"),
            (lambda: one.run(bars(), start="snapshot"), "start takes the bytes"),
            (lambda: pair.run(eth=prices(1), btc=falling), "btc: event 1001: the time goes back"),
            (lambda: pair.run(BTC), "say whose"),
            (lambda: pair.run(eth=BTC), "btc has no data"),
            (lambda: pair.run(eth=BTC, btc=BTC, sol=BTC), "no instrument 'sol'"),
            (lambda: pair.run(eth=prices(1), btc=bars().assign(high=20, low=0)), "set data.barStamp of the instrument btc"),
            (lambda: pair.restore(one.checkpoint(prices(1))), "no book of eth"),
            (lambda: pretick.Pipeline({"features": ["mid"], "sampel": "1s"}), "sampel"),
            (lambda: pretick.Pipeline({"features": ["mid"], "model": object()}), "pretick.compile"),
        ]:
            with self.subTest(message), self.refused(message):
                call()

    def test_a_long_call_shows_progress_and_can_be_interrupted(self):
        class Interrupting(io.StringIO):
            def flush(self):
                if "events" in self.getvalue().rsplit("\r", 1)[-1]:
                    signal.pthread_kill(threading.get_ident(), signal.SIGINT)

        pipeline, shown = pretick.Pipeline(DEEP), Interrupting()
        with (
            mock.patch.dict(os.environ, PRETICK_CACHE=str(self.folder / "cache")),
            mock.patch("pretick._progress.QUIET_SECONDS", 0),
            mock.patch("sys.stderr", shown),
            self.assertRaises(KeyboardInterrupt),
        ):
            pipeline.run(DAYS[0])
        self.assertRegex(shown.getvalue(), r"[\d,]+ events, up to 2024-08-08T23:5")
        self.assertEqual(list(self.folder.glob("cache/research/*")), [])
        self.assertEqual(pipeline.run(prices(3)).num_rows, 3)


class Saving(Case):
    def test_a_compiled_model_goes_into_a_bundle_and_a_library(self):
        file = json.loads(Path("pair.json").read_text())
        shutil.copy("window.onnx", self.folder)
        model = pretick.compile(self.folder / "window.onnx", window={"x": 1})
        pipeline = pickle.loads(pickle.dumps(pretick.Pipeline({**file, "model": {"file": model, "threshold": 0.5}})))
        expected = pretick.Pipeline("pair.json").run("pair.events")
        pipeline.save("python.ptk")
        pipeline.save_library("library", name="alpha")
        self.assert_same(pretick.Pipeline("python.ptk").run("pair.events"), expected)
        with self.refused("from its file or dict"):
            pretick.Pipeline("python.ptk").save_library(self.folder)
        with self.refused("not a pipeline's bundle"):
            pipeline.save("pair.json")
        with self.refused("its feature 1 is imbalance"):
            named = pretick.compile("window.onnx", window={"x": 1})
            pretick.Pipeline({**file, "features": ["spread", *file["features"][1:]], "model": named})

    def test_its_file_is_saved_with_its_model(self):
        file, expected = json.loads(Path("pair.json").read_text()), pretick.Pipeline("pair.json").run("pair.events")
        model, saved = pretick.compile("window.onnx", window={"x": 1}), self.folder / "v1.json"
        from_model = pretick.Pipeline({**file, "model": {"file": model, "threshold": 0.5}})
        for pipeline, pattern in ((from_model, r"^v1-\w{12}\.onnx$"), (pretick.Pipeline("pair.json"), r"^\.\..*/window.onnx$")):
            pipeline.save_file(saved)
            self.assertRegex(json.loads(saved.read_text())["model"]["file"], pattern)
            self.assert_same(pretick.Pipeline(saved).run("pair.events"), expected)
        with self.refused("save_file"):
            from_model.save(self.folder / "v2.json")
        with self.refused("ends in .json"):
            from_model.save_file(self.folder / "v2.ptk")
        with self.refused("is not a pipeline's file"):
            from_model.save_file("given.json")

    def test_a_pattern_stands_for_its_files(self):
        pipeline = pretick.Pipeline(DEEP)
        self.assert_same(pipeline.run(MARKET / "bin*/spot_ethusdt_2024080?.gz"), pipeline.run(DAYS))
        with self.refused("no file's name fits"):
            pipeline.run(MARKET / "binance/spot_sol*")

    def test_another_instrument_s_recording_is_refused(self):
        for traded in ({"instruments": {"eth": {"symbol": "ETHUSDT"}}}, {"instruments": {"eth": {}}, "symbols": ["ETHUSDT"]}):
            traded["instruments"]["btc"] = {"symbol": "BTCUSDT"}
            pipeline = pretick.Pipeline({**traded, "features": ["btc.mid"]})
            self.assertIn("ready", statuses(pipeline.run(eth=DAYS[0], btc=BTC)))
            with self.refused("it holds BTCUSDT, which is the instrument btc"):
                pipeline.run(eth=BTC, btc=BTC)

    def test_a_changed_model_is_noticed(self):
        for file in Path().glob("gained.*"):
            shutil.copy(file, self.folder)
        pipeline, events = pretick.Pipeline(self.folder / "gained.json"), prices(6)
        events["kind"] = EventKind.COLUMN
        pipeline.set({"gain": [1]})
        pipeline.process(events[:4])
        pipeline.restore(pipeline.snapshot())
        once = pipeline.run(events[4:])["score"].to_numpy()
        pipeline.set({"gain": [2]})
        np.testing.assert_array_equal(pipeline.run(events[4:])["score"], 2 * once)
        (self.folder / "gained.onnx.features.json").write_text('["mid", "spread"]')
        with self.refused("has changed since"):
            pipeline.save_library(self.folder / "library")
        with self.refused("its feature 1 is mid"):
            pretick.Pipeline(self.folder / "gained.json")
