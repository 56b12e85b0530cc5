"""Invents recordings in the form of Binance's spot feed: python record.py FOLDER

It writes FOLDER/COIN-N.gz for three coins and two consecutive periods. ETH and SOL follow BTC's moves about 40 ms later,
and each book leans towards its coming move. That gives a model something to learn, and says nothing of any real market.
"""

import gzip
import json
import math
import random
import sys
from collections.abc import Iterator
from pathlib import Path

START_NS = 1_700_000_000 * 10**9
STEP_NS = 10**7
STEPS_IN_PERIOD = 12_000
PERIODS = 2
# The first price, the tick, and the share of its distance from BTC that a coin makes up in one step.
COINS = {"btc": (60_000, 1.0, 1.0), "eth": (3_000, 0.05, 0.25), "sol": (150, 0.0025, 0.2)}


def walk(seed: str, deviation: float) -> list[float]:
    """The logarithm of a price at each step."""
    dice, path = random.Random(seed), [0.0]
    for _ in range(PERIODS * STEPS_IN_PERIOD):
        path.append(path[-1] + dice.gauss(0, deviation))
    return path


def quotes(coin: str, leader: list[float]) -> Iterator[str]:
    """A line for each step: the time at which the message was received, then the message."""
    first, tick, pull = COINS[coin]
    dice, own, followed = random.Random(coin), walk(f"{coin} alone", 1e-5), 0.0
    for step in range(len(leader) - 1):
        followed += pull * (leader[step] - followed)
        bid = tick * math.floor(first * math.exp(followed + own[step]) / tick)
        lean = math.tanh(5e4 * (own[step + 1] - own[step]) + dice.gauss(0, 0.5))
        depth = 1e5 / first * dice.uniform(1, 3)
        prices = {"b": bid, "B": depth * (1.01 + lean), "a": bid + tick, "A": depth * (1.01 - lean)}
        data = {"u": step + 1, "s": f"{coin.upper()}USDT"} | {key: f"{value:.4f}" for key, value in prices.items()}
        message = json.dumps({"stream": f"{coin}usdt@bookTicker", "data": data}, separators=(",", ":"))
        yield f"{START_NS + step * STEP_NS + dice.randrange(STEP_NS)} {message}\n"


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    leader = walk("leader", 3e-5)
    for coin in COINS:
        lines = list(quotes(coin, leader))
        for period in range(PERIODS):
            text = "".join(lines[period * STEPS_IN_PERIOD : (period + 1) * STEPS_IN_PERIOD])
            # No file is replaced, since it might be a real recording.
            with gzip.open(folder / f"{coin}-{period + 1}.gz", "xt", compresslevel=1) as file:
                file.write(text)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(Path(sys.argv[1]))
    except FileExistsError as error:
        sys.exit(f"{error.filename} exists already: choose another folder")
