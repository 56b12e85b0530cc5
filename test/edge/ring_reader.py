"""The same as ring_reader.c. It takes single signals and batches in turn."""

import json
import math
import sys
import time

import pretick


def show(pipeline, symbol, sequence, at, status, side, score, release):
    print(json.dumps([pipeline, symbol, sequence, str(at), status, side, None if math.isnan(score) else score, release]))


with pretick.SignalRing(sys.argv[1]) as ring:
    ring.rewind()
    state = "running"
    while state == "running":
        state = ring.state
        while signal := ring.read():
            show(*signal._replace(status=pretick.STATUSES.index(signal.status)))
            for _, symbol, _, sequence, at, score, pipeline, side, status, _, release in ring.read_batch(37).tolist():
                show(ring.names[pipeline], ring.names[symbol], sequence, at, status, side, score, release.decode())
        sys.stdout.flush()
        time.sleep(0.005)
    print(json.dumps([state, ring.missed]), flush=True)
    if len(sys.argv) > 2:
        while ring.state != "restarted":
            time.sleep(0.005)
        print('["restarted"]')
