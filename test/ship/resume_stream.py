"""Does what resume-stream.c does."""

import sys
from pathlib import Path

import pretick

source, target, first, last = sys.argv[1:]
stream = pretick.load("mixed.ptk").create_stream()
try:
    stream.restore(Path(source).read_bytes())
except pretick.PretickError as error:
    print(error)
    sys.exit()
for tick in range(int(first), int(last)):
    if stream.tick({"long": tick, "short": tick * tick, "now": -tick}) == "ready":
        print(int(stream.outputs["y"]))
Path(target).write_bytes(stream.snapshot())
