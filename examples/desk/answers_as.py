"""Checks what a running node answers with: python answers_as.py PIPELINE RING FOLDER

It takes the node's next answers from RING, and exits 1 unless their scores have the bits that PIPELINE gives in Python.
The node must be playing all the recordings in FOLDER, which are named as record.py names them.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pretick

TICKS = 400
PATIENCE_SECONDS = 60


def next_answers(path: str) -> dict[str, np.ndarray]:
    """By symbol."""
    answers, deadline = np.empty(0, pretick.RING_SIGNAL), time.monotonic() + PATIENCE_SECONDS
    with pretick.SignalRing(path) as ring:
        while len(answers) < TICKS:
            if ring.state != "running" or time.monotonic() > deadline:
                sys.exit(f"the node gave only {len(answers)} scores, and its ring's state is {ring.state}")
            time.sleep(0.1)
            batch = ring.read_batch()
            answers = np.concatenate([answers, batch[batch["status"] == pretick.STATUSES.index("ready")]])
        return {ring.names[symbol]: answers[answers["symbol"] == symbol] for symbol in np.unique(answers["symbol"])}


def main(file: str, ring: str, folder: str) -> bool:
    def recordings(coin: str) -> list[Path]:
        return sorted(Path(folder).glob(f"{coin}-*.gz"))

    pipeline, all_equal = pretick.Pipeline(file), True
    for symbol, answers in next_answers(ring).items():
        table = pipeline.run(coin=recordings(symbol.removesuffix("USDT").lower()), btc=recordings("btc"))
        scores = table["score"].to_numpy()[answers["sequence"].astype(np.int64)]
        equal = scores.view(np.uint64) == answers["score"].view(np.uint64)
        print(f"{symbol}: {equal.sum()} of the node's {len(equal)} scores are those of {file}")
        all_equal &= bool(equal.all())
    return all_equal


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit(0 if main(*sys.argv[1:]) else 1)
