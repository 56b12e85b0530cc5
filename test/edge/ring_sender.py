"""The same as ring_sender.c. It sends each run of events for one symbol together."""

import itertools
import os
import select
import sys

import numpy as np
import pretick

RECORD = np.dtype([("symbol", "<u4"), ("event", pretick.EVENT)])
path, capacity, *symbols = sys.argv[1:]
names = {**dict(enumerate(symbols)), pretick.EVERY_SYMBOL: pretick.EVERY_SYMBOL}

with pretick.EventRing(path, symbols, int(capacity)) as ring:
    print('"open"', flush=True)
    waiting = b""
    while True:
        if ring.wants_snapshots():
            print('"wanted"', flush=True)
        if not select.select([0], [], [], 0.005)[0]:
            continue
        if not (piece := os.read(0, 1 << 16)):
            break
        waiting += piece
        records = np.frombuffer(waiting, RECORD, len(waiting) // RECORD.itemsize)
        waiting = waiting[records.nbytes :]
        for symbol, run in itertools.groupby(records.tolist(), lambda record: record[0]):
            ring.send(np.array([event for _, event in run], pretick.EVENT), names.get(symbol))
