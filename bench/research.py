"""Times Python's `Pipeline.run` on recordings, a first time and again, beside `pretick replay --features-out` of 0.1.0.

Run `npm run build` first. Each time is the median of some rounds. Every round has a new Python process, which has imported
pyarrow as a notebook would have, and no decoded events. The compiler's own cache is warm for both sides.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PIPELINE = "examples/binance/pipeline.json"
BINANCE = ROOT.parent / "shared/market/binance"
RECORDINGS = [
    [BINANCE / f"spot_btcusdt_2024080{day}.gz" for day in (8, 9)],
    [BINANCE / "usdm_btcusdt_20240808.gz"],
]

ROUND = """
import json, sys, time
import pretick, pyarrow

times = []
for _ in range(2):
    start = time.perf_counter()
    pipeline = pretick.Pipeline(sys.argv[1])
    created = time.perf_counter()
    table = pipeline.run(sys.argv[2:])
    times += [created - start, time.perf_counter() - created]
print(json.dumps([table.num_rows, *times]))
"""


def one_round(against, files, folder):
    """The rows; and seconds for the old command, and for creating and running, twice."""
    environment = {**os.environ, "PRETICK_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT / "python")}
    shutil.rmtree(folder / "cache/research", ignore_errors=True)
    old = ["node", against / "dist/cli/main.js", "replay", against / PIPELINE, *files, "--features-out", folder / "x.csv"]
    start = time.perf_counter()
    subprocess.run(old, env=environment, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    rows, *times = json.loads(subprocess.check_output([sys.executable, "-B", "-c", ROUND, ROOT / PIPELINE, *files], env=environment))
    return [rows, seconds, *times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, help="one instrument's Binance recordings, oldest first")
    parser.add_argument("--against", type=Path, required=True, help="a built checkout of version 0.1.0")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    print("| recording | rows | 0.1.0 | first run | with `Pipeline()` | second run | with `Pipeline()` |")
    print("| --- |" + " ---: |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        for number, files in enumerate([given.recordings] if given.recordings else RECORDINGS):
            # One more round warms the compiler's cache.
            rounds = [one_round(given.against, files, Path(folder)) for _ in range(given.rounds + (number == 0))]
            rows, old, created, first, again, second = map(statistics.median, zip(*rounds[-given.rounds :], strict=True))
            ours = [f"{1e3 * new:.0f} ms, {old / new:.1f}x" for new in (first, created + first, second, again + second)]
            print(f"| {files[0].name} | {rows:,.0f} | {1e3 * old:.0f} ms | {' | '.join(ours)} |", flush=True)


if __name__ == "__main__":
    main()
