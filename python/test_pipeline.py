"""Run by test/ship/pipeline-bundle.test.ts, which writes the bundles and Node's constants into the working folder."""

import contextlib
import json
import threading
import unittest
from pathlib import Path

import numpy as np
import pretick

NODE = json.loads(Path("node.json").read_text())


def bars(first, count):
    events = np.zeros(count, pretick.EVENT)
    events["time"] = events["price"] = np.arange(first, first + count)
    events["kind"], events["flags"] = pretick.EventKind.COLUMN, pretick.EventFlag.END
    return events


def gained():
    pipeline = pretick.load_pipeline("gained.ptk")
    pipeline.set({"gain": [10]})
    return pipeline


class Test(unittest.TestCase):
    def refused(self, message):
        return self.assertRaisesRegex(pretick.PretickError, message)

    def test_the_constants_are_nodes(self):
        def squeezed(names):
            return {name.replace("_", "").lower(): int(value) for name, value in names.items()}

        self.assertEqual(squeezed(pretick.EventKind.__members__), squeezed(NODE["kinds"]))
        self.assertEqual(squeezed(pretick.EventFlag.__members__), NODE["flags"])
        self.assertEqual({name: pretick.EVENT.fields[name][1] for name in NODE["offsets"]}, NODE["offsets"])
        self.assertEqual(list(pretick.STATUSES), NODE["statuses"])

    def test_early_inputs_come_first(self):
        with self.refused(r"set\(\) first: 'gain'"):
            pretick.load_pipeline("gained.ptk").process(bars(1, 4))
        table = gained().process(bars(1, 4))
        np.testing.assert_array_equal(table.score, [np.nan, np.nan, 70, 90])
        self.assertEqual(table.side.tolist(), [0, 0, 1, 1])

    def test_events_may_be_strided_or_none(self):
        self.assertEqual(gained().process(bars(1, 8)[::2]).score[-1], 160)
        self.assertEqual(gained().process(bars(1, 0)).time.shape, (0,))

    def test_a_pipeline_needs_no_model(self):
        pipeline = pretick.load_pipeline("bare.ptk")
        self.assertEqual(pipeline.instruments, (("", 0, ("close",)),))
        table = pipeline.process(bars(0, 70_000))
        np.testing.assert_array_equal(table.features["total"][1:], 2 * np.arange(1, 70_000) - 1)
        np.testing.assert_array_equal(table.labels["label(next)"][1:], [*range(2, 70_000), np.nan])
        self.assertEqual(pipeline.status_of(""), "ready")

    def test_bad_events_and_bundles_are_refused(self):
        events = bars(1, 70_000)
        events["kind"][69_000] = 200
        for call, argument, message in [
            (gained().process, events, "event 69000: .* unknown kind"),
            (gained().tick, events[68_999:], "event 1: .* unknown kind"),
            (gained().process, np.zeros(4), "dtype pretick.EVENT"),
            (gained().status_of, "btc", "no instrument 'btc'"),
            (pretick.load, "gained.ptk", r"load_pipeline\(\)"),
            (pretick.load_pipeline, "model.ptk", "only a model"),
        ]:
            with self.refused(message):
                call(argument)

    def test_the_rows_before_a_bad_event_are_on_the_error(self):
        events, pipeline = bars(1, 70_000), gained()
        events["kind"][69_000] = 200
        expected = gained().process(np.delete(events, 69_000)).score
        with self.assertRaises(pretick.EventError) as caught:
            pipeline.process(events)
        rest = pipeline.process(events[caught.exception.index + 1 :])
        np.testing.assert_array_equal([*caught.exception.rows.score, *rest.score], expected)
        with self.assertRaises(pretick.EventError) as caught:
            gained().tick(events[68_998:])
        self.assertEqual([row.time for row in caught.exception.rows], [68_999, 69_000])

    def test_preparing_in_steps_changes_no_score(self):
        pipeline, scores = gained(), []
        for first in range(1, 5):
            scores += [row.score for row in pipeline.tick(bars(first, 1))]
            while pipeline.prepare_step():
                pass
        np.testing.assert_array_equal(scores, [np.nan, np.nan, 70, 90])

    def test_a_refused_snapshot_changes_nothing(self):
        pipeline = gained()
        pipeline.process(bars(1, 4))
        for snapshot, message in [
            (pipeline.snapshot()[:-1], "damaged"),
            (pretick.load_pipeline("bare.ptk").snapshot(), "another pipeline"),
            ("text", "takes the bytes"),
        ]:
            with self.refused(message):
                pipeline.restore(snapshot)
        self.assertEqual(pipeline.tick(bars(5, 1))[0].score, 110)

    def test_another_thread_is_refused_while_events_are_processed(self):
        pipeline, events, done = gained(), bars(1, 1 << 17), threading.Event()

        def work():
            while not done.is_set():
                with contextlib.suppress(pretick.PretickError):
                    pipeline.reset()
                    pipeline.process(events)

        self.addCleanup(done.set)
        threading.Thread(target=work).start()
        with self.refused("another thread"):
            while True:
                pipeline.prepare()
