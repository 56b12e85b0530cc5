"""Prints the median microseconds of `predict WIDTH` or `process`, on the files that main.ts left in this folder."""

import statistics
import sys
import timeit

import numpy as np
import pretick

if sys.argv[1] == "predict":
    rows = np.fromfile("rows", np.float32).reshape(-1, int(sys.argv[2]))
    # For `pretick run`.
    np.save("rows.npy", rows)
    model = pretick.load("timed.ptk")
    times = timeit.repeat(lambda: model.predict(rows), number=1, repeat=3)
else:
    events = np.fromfile("events", pretick.EVENT)
    pipeline = pretick.load_pipeline("timed.ptk")
    times = timeit.repeat(lambda: pipeline.process(events), pipeline.reset, number=1, repeat=3)
print(1e6 * statistics.median(times))
