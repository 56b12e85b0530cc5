"""Run by test/ship/python-series.test.ts, which writes the bundles and Node's answers into the working folder."""

import contextlib
import io
import json
import signal
import tracemalloc
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pretick
import pyarrow as pa
from numpy.testing import assert_array_equal
from pretick import _progress, _series

NODE = json.loads(Path("node.json").read_text())
TICKS = np.array(NODE["ticks"], np.float32).reshape(-1, 4)
ODDS = np.array(NODE["odds"], np.float32).reshape(-1, 3)
SIGNAL, PICK, DECAY, SQUARE = (pretick.load(f"{name}.ptk") for name in ("signal", "pick", "decay", "square"))
X = TICKS[:, 0]
INDEX = np.arange(len(X)) % 3
PICKED = X[np.arange(len(X) - 2) + INDEX[2:]]
COLUMNS = {"bid_size": TICKS[:, 0], "ask": TICKS[:, 1].astype(np.float64), "side": INDEX}
SQUARES = np.stack(list(COLUMNS.values()), 1).astype(np.float32) ** 2


class Test(unittest.TestCase):
    def refused(self, message):
        return self.assertRaisesRegex(pretick.PretickError, message)

    def test_every_form_of_array_gives_the_bits_that_node_does(self):
        read_only = np.frombuffer(TICKS.tobytes(), np.float32).reshape(-1, 4)
        others = [np.asfortranarray(TICKS), TICKS.astype(">f8"), TICKS.repeat(2, 0)[::2], pd.DataFrame(TICKS)]
        with mock.patch.object(_series, "CHUNK_BYTES", 1):
            for form in (TICKS, read_only, TICKS[:, None], TICKS.tolist(), {"ticks": TICKS}, *others):
                for threads in (1, 3):
                    assert_array_equal(SIGNAL.predict(form, threads=threads), ODDS, strict=True)

    def test_series_may_be_shorter_than_a_window_or_a_block(self):
        for rows in (0, 1, 15, 16, 17, 30):
            assert_array_equal(SIGNAL.predict(TICKS[:rows]), ODDS[: max(0, rows - 15)], strict=True)

    def test_a_stream_goes_on_from_run_to_run_and_to_ticks(self):
        stream = SIGNAL.create_stream()
        answers = np.concatenate([stream.run(part) for part in np.split(TICKS[:-1], [0, 1, 9, 200])])
        self.assertTrue(np.isnan(answers[:15]).all())
        assert_array_equal(answers[15:], ODDS[:-1])
        stream.tick({"ticks": TICKS[-1]})
        assert_array_equal(stream.outputs["odds"], ODDS[-1:])

    def test_code_without_blocks_goes_row_by_row(self):
        assert_array_equal(pretick.load("rowwise.ptk").predict(TICKS), SIGNAL.predict(TICKS))
        assert_array_equal(pretick.load("rowwise-square.ptk").predict(pl.DataFrame(COLUMNS)), SQUARES)

    @unittest.skipUnless(Path("stored.ptk").exists(), "the stored bundle is for linux-x64")
    def test_a_bundle_of_format_1_works(self):
        model = pretick.load("stored.ptk")
        answers = model.predict(TICKS[:40])
        np.testing.assert_allclose(answers, ODDS[:25], atol=5e-6)
        assert_array_equal(model.create_stream().run(TICKS[:40])[15:], answers)

    def test_an_early_input_has_one_value_or_one_for_each_row(self):
        assert_array_equal(PICK.predict({"x": X, "index": INDEX, "gain": 3}), 3 * PICKED)
        assert_array_equal(PICK.predict({"x": X, "index": INDEX, "gain": X}, threads=2), X[2:] * PICKED)
        stream = PICK.create_stream()
        with self.refused(r"set\(\) first: 'gain'"):
            stream.run({"x": X, "index": INDEX})
        stream.run({"x": X[:9], "index": INDEX[:9], "gain": [2]})
        assert_array_equal(stream.run({"x": X[9:], "index": INDEX[9:]}), 2 * PICKED[7:])

    def test_a_state_starts_afresh_for_each_prediction(self):
        for _ in range(2):
            answers = DECAY.predict({"x": [1, 2, np.nan, 4], "decay": 0.5})
            self.assertEqual(list(answers), ["y", "next"])
            assert_array_equal(answers["y"], [1, 5, np.nan, 21])

    def test_a_failed_check_names_its_row(self):
        index = np.where(np.arange(len(X)) == 1234, 7, INDEX)
        for call in (PICK.predict, PICK.create_stream().run):
            with self.refused(r"at row 1234 \(from 0\): .*index outside"):
                call({"x": X, "index": index, "gain": 1})

    def test_a_refused_series_leaves_the_stream_as_it_was(self):
        stream = PICK.create_stream()
        before = stream.snapshot()
        with self.refused("'index' must be int32"):
            stream.run({"x": X, "index": [*INDEX[1:], 0.5], "gain": 1})
        self.assertEqual(stream.snapshot(), before)

    def test_columns_are_found_by_name(self):
        shuffled = {"note": ["a"] * len(X), "SIDE": INDEX, "column(ask)": COLUMNS["ask"], "bid size": X}
        for columns in (COLUMNS, shuffled):
            for make in (pd.DataFrame, pl.DataFrame, pa.table, lambda own: pd.DataFrame(own).to_records()):
                assert_array_equal(SQUARE.predict(make(columns)), SQUARES, strict=True)

    def test_a_null_is_nan(self):
        columns = {"bid_size": [1.0, None], "ask": [None, 2], "side": [True, False]}
        for table in (pd.DataFrame(columns).convert_dtypes(), pl.DataFrame(columns), pa.table(columns)):
            assert_array_equal(SQUARE.predict(table), [[1, np.nan, 1], [np.nan, 4, 0]])

    def test_bad_rows_are_refused(self):
        table = pd.DataFrame(COLUMNS)
        for model, rows, message in [
            (SIGNAL, np.zeros((9, 16, 4), np.float32), r"\(n, 4\), not \(9, 16, 4\): give the series itself"),
            (SIGNAL, np.zeros((1, 64)), "give the series itself"),
            (SIGNAL, TICKS.T, r"\(n, 4\), not \(4, "),
            (SIGNAL, TICKS[0], r"row\[None\]"),
            (SIGNAL, table, r"\(n, 4\), not \(\d+, 3\)"),
            (SIGNAL, TICKS.astype(str), "must hold numbers"),
            (SIGNAL, np.ma.masked_less(TICKS, 0), "masked"),
            (SIGNAL, {"tocks": TICKS}, "no input 'tocks'"),
            (PICK, X, "expected a dict"),
            (PICK, {"x": X, "index": INDEX}, "'gain' is missing"),
            (PICK, {"x": X, "index": INDEX[1:], "gain": 1}, "but input 'index' has"),
            (SQUARE, table.rename(columns={"ask": "offer"}), "no column for the model's features 'ask'"),
            (SQUARE, pd.concat([table, table["ask"]], axis=1), "ambiguous .* 'ask'"),
            (SQUARE, table.astype({"side": "category"}), "'side' is categorical"),
            (SQUARE, pa.table({**COLUMNS, "side": pa.array(INDEX).dictionary_encode()}), "'side' is categorical"),
            (SQUARE, table.astype({"side": str}), "'side' must hold numbers"),
            (pretick.load("refusing.ptk"), SQUARES, "may be time"),
        ]:
            with self.subTest(message), self.refused(message):
                model.predict(rows)
        for threads in (0, 1.5, 257):
            with self.refused("threads must be"):
                SIGNAL.predict(TICKS, threads=threads)

    def test_memory_does_not_grow_with_the_series(self):
        rows = np.ones((1_000_000, 3), np.float32)
        for form, most in [(rows, 1 << 18), (np.asfortranarray(rows, np.float64), 3 << 20), (pd.DataFrame(rows), 3 << 20)]:
            tracemalloc.start()
            size = SQUARE.predict(form).nbytes
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            self.assertLess(peak - size, most)

    def test_several_threads_can_share_a_model(self):
        with ThreadPoolExecutor(4) as pool:
            for answers in pool.map(SIGNAL.predict, [TICKS] * 8):
                assert_array_equal(answers, ODDS)

    def test_a_model_can_be_disposed_under_a_call(self):
        model = pretick.load("signal.ptk")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model.predict, TICKS).result()
            endless = pool.submit(lambda: [model.predict(TICKS) for _ in iter(int, 1)])
            SIGNAL.predict(TICKS)
            model.dispose()
            with self.refused("disposed"):
                endless.result()

    def test_a_long_call_shows_progress_and_can_be_interrupted(self):
        class Interrupting(io.StringIO):
            def flush(self):
                if self.getvalue().endswith("scoring"):
                    signal.raise_signal(signal.SIGINT)

        model, shown = pretick.load("signal.ptk"), Interrupting()
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        quiet = mock.patch.object(_progress, "QUIET_SECONDS", 0)
        with quiet, contextlib.redirect_stderr(shown), self.assertRaises(KeyboardInterrupt):
            model.predict(TICKS)
        self.assertRegex(shown.getvalue(), r" \d?\d% scoring")
        assert_array_equal(model.predict(TICKS), ODDS)
