"""Run by test/ship/python-compile.test.ts, in an empty folder."""

import io
import os
import pickle
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import pandas as pd
import pretick
import torch
from sklearn import linear_model, pipeline, preprocessing
from torch import nn

torch.manual_seed(0)
ROWS = torch.randn(40, 4)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.utils.weight_norm(nn.Linear(4, 4))
        self.gru, self.drop, self.head = nn.GRU(4, 8, batch_first=True), nn.Dropout(0.5), nn.Linear(8, 2)

    def forward(self, ticks):
        return self.head(self.drop(self.gru(self.mix(ticks))[0][:, -1]))


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.symbols = nn.GRUCell(4, 8), nn.Embedding(5, 4)

    def forward(self, row, h, symbol, gain=1.0):
        h = self.cell(row + self.symbols(symbol), h)
        return {"score": gain * h.sum(1), "h": h}


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def close(got, wanted):
    np.testing.assert_allclose(got, wanted.detach(), rtol=1e-5, atol=1e-6)


class Test(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.net = Recurrent()
        cls.net.head.eval()
        cls.model = pretick.compile(cls.net, ROWS[None, :16], window="x")
        cls.modes = [part.training for part in cls.net.children()]
        cls.net.eval()

    def refused(self, message, kind=pretick.PretickError):
        return self.assertRaisesRegex(kind, message)

    def test_a_window_model_streams_as_in_eval_mode_and_the_module_keeps_its_modes(self):
        self.assertEqual(self.modes, [True, True, True, False])
        stream = self.model.create_stream()
        statuses = [stream.tick({"x": row}) for row in ROWS.numpy()]
        self.assertEqual(statuses.index("ready"), 15)
        close(stream.outputs["y"], self.net(ROWS[None, -16:]))
        explanation = pretick.explain(self.model)
        self.assertEqual(explanation["stream"]["roles"], {"x": {"kind": "window", "axis": 1}})
        self.assertRegex(str(explanation), r"tick +[\d,]+ operations")

    def test_several_inputs_a_dict_of_outputs_and_a_state(self):
        net, symbol = Step(), torch.tensor([3])
        example = {"symbol": symbol, "row": ROWS[:1], "h": torch.zeros(1, 8), "gain": 2.0}
        stream = pretick.compile(net, example, state={"h": "h_next"}, early="symbol").create_stream()
        stream.set({"symbol": [3]})
        answer = {"h": example["h"]}
        for row in ROWS[:5]:
            stream.tick({"row": row.numpy()})
            answer = net(row[None], answer["h"], symbol, 2.0)
        close(stream.outputs["score"], answer["score"])

    def test_a_frame_gives_rows_and_names_and_the_model_can_be_quantized(self):
        net = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("abcd"))
        model = pretick.compile(net, frame)
        self.assertEqual((model.inputs, model.feature_names), ((("x", "float32", (1, 4)),), tuple("abcd")))
        small = model.quantize(frame[list("dcba")], precision="float16")
        self.assertIn("float16", [layer["after"]["format"] for layer in small.quantization["layers"]])
        self.assertEqual(small.feature_names, tuple("abcd"))
        np.testing.assert_allclose(small.create_session().run({"x": ROWS[0]})["y"], net(ROWS[:1]).detach(), atol=2e-3)
        with self.refused("give max_error or precision"):
            model.quantize(frame)
        with self.refused("loaded or quantized"):
            small.save("small.ptk", targets=["wasm"])
        with self.refused("writes a bundle, not a .onnx file"):
            model.save("small.onnx")
        small.save_library("small")
        self.assertIn("small_session_run", Path("small/small_model.h").read_text())

    def test_a_first_axis_along_which_rows_meet_is_kept(self):
        model = pretick.compile(Function(lambda x: (x.cumsum(0), x - x.mean(0))), np.zeros((6, 4)))
        self.assertEqual([port[::2] for port in model.outputs], [("y0", (6, 4)), ("y1", (6, 4))])

    def test_a_module_that_a_trace_may_get_wrong_goes_to_the_other_exporter(self):
        net = nn.Sequential(nn.Linear(4, 4), Function(lambda x: x * 2 if x.shape[1] == 4 else x))
        close(pretick.compile(net, ROWS[:8]).create_session().run({"x": ROWS[9]})["y"], net(ROWS[9:10]))
        with self.refused(r"(?s)test_compile_torch.py:\d+ takes a value.*with the exporter dynamo: PyTorch cannot"):
            pretick.compile(Function(lambda x: x * 2 if x.max() > 1e6 else x), ROWS[:1])

    def test_a_mismatch_is_refused_with_its_place_and_size(self):
        off = torch.tensor([0, 0, 0.01, 0])
        wrong = Function(lambda x: x + off if torch.onnx.is_in_onnx_export() else x)
        with self.refused(r"on the example, y\[0, 2\] is .* off by 0.01 where", pretick.MismatchError):
            pretick.compile(wrong, ROWS[:1], exporter="torchscript")
        with self.refused("on a random input like the example", pretick.MismatchError):
            pretick.compile(Function(lambda x: x if x[0, 0] >= 0 else -x), torch.zeros(1, 4), exporter="torchscript")

    def test_bad_calls_are_refused(self):
        for message, example, options in [
            ("needs an example", None, {}),
            (r"fails on the example, ticks of float32 \(1, 16, 3\)", torch.zeros(1, 16, 3), {}),
            ("column 'when' holds datetime", pd.DataFrame({"when": pd.to_datetime([0])}), {}),
            ("windw", ROWS[None, :16], {"windw": 1, "exporter": "torchscript"}),
        ]:
            with self.subTest(message), self.refused(message):
                pretick.compile(self.net, example, **options)
        with self.refused("say which axis is time"):
            pretick.compile(nn.GRU(4, 2), ROWS, window="x")
        with self.refused("cannot compile a function"):
            pretick.compile(close)

    def test_an_onnx_file_takes_its_shapes_from_the_example(self):
        file = io.BytesIO()
        axes = {"ticks": {0: "batch", 1: "time"}}
        torch.onnx.export(self.net, ROWS[None], file, input_names=["ticks"], dynamic_axes=axes, dynamo=False)
        Path("open.onnx").write_bytes(file.getvalue())
        model = pretick.compile("open.onnx", pd.DataFrame(ROWS[:6].numpy(), columns=list("abcd")), window="ticks")
        self.assertEqual((model.inputs[0].dims, model.feature_names), ((1, 6, 4), tuple("abcd")))

    def test_other_estimators_go_through_skl2onnx(self):
        """Here, because it cannot be imported beside the newest scikit-learn, which the tests of trees have."""
        rows = ROWS.double().numpy()
        trained = pipeline.make_pipeline(preprocessing.PolynomialFeatures(), linear_model.LogisticRegression())
        model = pretick.compile(trained.fit(rows, np.where(rows[:, 0] > 0, "buy", "sell")), rows[:9])
        close(model.create_session().run({"x": rows[-1]})["y"], torch.tensor(trained.predict_proba(rows[-1:])[:, 1:]))

    def test_saved_and_pickled_models_go_on_where_there_is_no_node(self):
        self.model.save("model.ptk")
        self.assertEqual(pretick.compile("model.ptk").inputs, self.model.inputs)
        stream = self.model.create_stream()
        for row in ROWS[:20].numpy():
            stream.tick({"x": row})
        code = """if True:
            import pickle, sys, pretick
            model, stream, row = pickle.load(sys.stdin.buffer)
            assert stream.tick({"x": row}) == "ready" and "torch" not in sys.modules
            print(stream.outputs["y"].tolist())
            model.save_library("library")"""
        sent = pickle.dumps((self.model, stream, ROWS[20].numpy()))
        child = subprocess.run(
            [sys.executable, "-B", "-c", code], input=sent, capture_output=True, env={**os.environ, "PATH": ""}, check=False
        )
        stream.tick({"x": ROWS[20].numpy()})
        self.assertEqual(child.stdout.decode().strip(), str(stream.outputs["y"].tolist()))
        self.assertIn(b"there is no `node` on the PATH. Install it from", child.stderr)
        pickle.loads(sent)[0].save_library("library", name="alpha")
        self.assertTrue(Path("library/alpha_model.h").exists())
