"""Run by test/ship/python.test.ts, which writes the bundles and Node's answers into the working folder."""

import contextlib
import io
import json
import os
import pickle
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import pretick
from pretick import _compiler, _progress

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

    def test_a_pickled_stream_goes_on_where_it_stood(self):
        stream = pretick.load(BUNDLE).create_stream()
        for row in ROWS[:-1]:
            stream.push({"ticks": row})
        copy = pickle.loads(pickle.dumps(stream))
        self.assertEqual(copy.tick({"ticks": ROWS[-1]}), "ready")
        self.assertEqual(copy.outputs["odds"][0].tolist(), NODE["stream"][-1])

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
            (BUNDLE[:4] + b"\4" + BUNDLE[5:], "has format 4"),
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


class TestCompiler(unittest.TestCase):
    @contextlib.contextmanager
    def node(self, script, version="v20.17.0", stderr=None):
        """Puts a shell script on the PATH as `node`, and gives what reaches `sys.stderr`."""
        with tempfile.TemporaryDirectory(dir=".") as folder:
            node = Path(folder, "node").resolve()
            node.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo {version} && exit\n{script}\n')
            node.chmod(0o755)
            path = f"{node.parent}{os.pathsep}{os.environ['PATH']}"
            with mock.patch.dict(os.environ, PATH=path), contextlib.redirect_stderr(stderr or io.StringIO()) as said:
                yield said

    def test_a_failure_has_the_message_of_the_command(self):
        with self.assertRaisesRegex(pretick.PretickError, "^cannot read the model absent.onnx"):
            _compiler.command("build", "absent.onnx", "-o", "absent.ptk")

    def test_an_old_node_is_refused(self):
        with self.node("", "v20.9.0"), self.assertRaisesRegex(pretick.PretickError, "20.17 or later, and .* is v20.9.0"):
            _compiler.command("--version")

    def test_warnings_and_late_progress_reach_sys_stderr_while_large_data_passes(self):
        data = bytes(range(256)) * 4096
        for quiet_seconds, shown in ((1e9, ""), (0, "\rhalf\r    \r")):
            script = r"printf '\r\033[Khalf\r\033[Kcareful\n' >&2; cat"
            with mock.patch.object(_progress, "QUIET_SECONDS", quiet_seconds), self.node(script) as said:
                self.assertEqual(_compiler.command(stdin=data), data)
            self.assertEqual(said.getvalue(), f"{shown}careful\n")

    def test_progress_stays_out_of_a_log(self):
        log = io.StringIO()
        with mock.patch.multiple("sys", stderr=log, __stderr__=log), mock.patch.object(_progress, "QUIET_SECONDS", 0):
            _progress.StatusLine().show("to a file")
            log.isatty = lambda: True
            _progress.StatusLine().show("to a terminal")
        self.assertEqual(log.getvalue(), "\rto a terminal")

    def test_an_interrupt_ends_the_child(self):
        notebook = mock.Mock(**{"write.side_effect": KeyboardInterrupt})
        with self.node("echo $$ >&2; exec sleep 600", stderr=notebook), self.assertRaises(KeyboardInterrupt):
            _compiler.command()
        with self.assertRaises(ProcessLookupError):
            os.kill(int(notebook.write.call_args.args[0]), 0)
