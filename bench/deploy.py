"""deploy.py BUNDLE MODEL prints the median microseconds of run(values), of run(), and of ONNX Runtime's run."""

import json
import statistics
import sys
import time

import numpy as np
import pretick

import onnxruntime

SECONDS = 1


def median_micros(call):
    times, end = [], time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def time_rival(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    rival = onnxruntime.InferenceSession(sys.argv[2], options, ["CPUExecutionProvider"])
    for ours, theirs in zip(session.run(values).values(), rival.run(None, values), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    return median_micros(lambda: rival.run(None, values))


model = pretick.load(sys.argv[1])
session = model.create_session()
random = np.random.default_rng(0)
values = {name: random.standard_normal(dims).astype(dtype) for name, dtype, dims in model.inputs}
copied, bound = median_micros(lambda: session.run(values)), median_micros(lambda: session.run())
print(json.dumps([copied, bound, min(time_rival(1), time_rival(2))]))
