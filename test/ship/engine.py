"""engine.py BUNDLE bulk|messages EVENTS [STATE]: does what examples/engine.cpp does with a file of events."""

import sys
from pathlib import Path

import numpy as np
import pretick

bundle, mode, path, *state = sys.argv[1:]
pipeline = pretick.load_pipeline(bundle)
events = np.fromfile(path, pretick.EVENT)
if state:
    pipeline.restore(Path(state[0]).read_bytes())
if mode == "bulk":
    table = pipeline.process(events)
    statuses = [pretick.STATUSES[status] for status in table.status]
    rows = zip(table.time, statuses, table.score, table.side, *table.features.values(), strict=True)
    np.array(list(table.labels.values())).tofile("labels")
else:
    messages = np.split(events, np.flatnonzero(events["flags"] & pretick.EventFlag.END) + 1)
    signals = [signal for message in messages for signal in pipeline.tick(message)]
    rows = [(signal.time, signal.status, signal.score, signal.side, *signal.features) for signal in signals]
for row in rows:
    print(*row)
if state:
    Path(state[0]).write_bytes(pipeline.snapshot())
