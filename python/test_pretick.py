"""Run by test/ship/python.test.ts, which writes the bundles and Node's answers into the working folder."""

import json
import unittest
from pathlib import Path

import numpy as np
import pretick

NODE = json.loads(Path("node.json").read_text())
ROWS = np.array(NODE["rows"], np.float32)
BUNDLE = Path("signal.ptk").read_bytes()


class Test(unittest.TestCase):
    def refused(self, message):
        return self.assertRaisesRegex(pretick.PretickError, message)

    def test_a_session_gives_the_bits_that_node_does(self):
        model = pretick.load("signal.ptk")
        self.assertEqual(model.inputs, (("ticks", "float32", (1, 16, 4)),))
        window = ROWS[:16]
        for form in (window[None], window, window.ravel(), window.tolist(), np.asfortranarray(window, np.float64)):
            self.assertEqual(model.create_session().run({"ticks": form})["odds"].tolist(), [NODE["session"]])

    def test_a_stream_gives_the_bits_that_node_does(self):
        stream = pretick.load(BUNDLE).create_stream()
        for _ in range(2):
            answers = [stream.outputs["odds"][0].tolist() for row in ROWS if stream.tick({"ticks": row}) == "ready"]
            self.assertEqual(answers, NODE["stream"])
            stream.reset()

    def answers_when_prepared_in_steps(self, bundle):
        stream, answers = pretick.load(bundle).create_stream(), []
        for row in ROWS:
            if stream.tick({"ticks": row}) == "ready":
                answers.append(stream.outputs["odds"][0].tolist())
            while stream.prepare_step():
                pass
        return answers

    def test_preparing_in_steps_changes_no_bit(self):
        self.assertEqual(self.answers_when_prepared_in_steps(BUNDLE), NODE["stream"])

    @unittest.skipUnless(Path("stored.ptk").exists(), "the stored bundle is for linux-x64")
    def test_a_bundle_of_format_1_prepares_in_one_step(self):
        np.testing.assert_allclose(self.answers_when_prepared_in_steps("stored.ptk"), NODE["stream"], atol=5e-6)

    def test_early_inputs_come_first_and_a_refused_one_changes_nothing(self):
        stream = pretick.load("lookup.ptk").create_stream()
        with self.refused(r"set\(\) first: 'index'"):
            stream.tick()
        stream.set({"index": [1]})
        for value in (0.5, 2**40, np.nan):
            with self.refused("cannot hold"):
                stream.set({"index": [value]})
        self.assertEqual([stream.push({"x": x}) for x in (10, 20)], ["warming", "warming"])
        stream.prepare_in_background()
        self.assertEqual((stream.tick({"x": 30}), stream.outputs["y"].tolist()), ("ready", 20))

    def test_an_index_out_of_range_raises(self):
        with self.refused("index outside"):
            pretick.load("lookup.ptk").create_session().run({"x": [1, 2, 3], "index": [7]})

    def test_bad_inputs_are_refused(self):
        session = pretick.load(BUNDLE).create_session()
        for values, message in [
            ({}, "'ticks' is missing"),
            ({"tocks": 1}, "no input 'tocks'"),
            (ROWS, "expected a dict"),
            ({"ticks": 1.0}, "has shape"),
            ({"ticks": ROWS[:16].T}, "has shape"),
            ({"ticks": ["1"] * 64}, "takes numbers"),
        ]:
            with self.refused(message):
                session.run(values)
        with self.assertRaises(TypeError):
            session.inputs["ticks"] = ROWS

    def test_bad_bundles_are_refused(self):
        for source, message in [
            ("absent.ptk", "cannot read"),
            ("node.json", "not a bundle"),
            (BUNDLE[:-1], "damaged"),
            (BUNDLE[:4] + b"\3" + BUNDLE[5:], "has format 3"),
            ("foreign.ptk", "needs a CPU with avx1024"),
        ]:
            with self.refused(message):
                pretick.load(source)

    def test_a_disposed_model_raises_and_leaves_nothing_mapped(self):
        def mapped():
            return Path("/proc/self/maps").read_text().count("memfd:pretick")

        before = mapped()
        model = pretick.load(BUNDLE)
        session = model.create_session()
        self.assertGreater(mapped(), before)
        model.dispose()
        self.assertLessEqual(mapped(), before)
        for call in (session.run, model.create_session):
            with self.refused("disposed"):
                call()
