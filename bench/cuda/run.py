"""Checks this folder's bundles against PyTorch, runs compute-sanitizer on them, and times them beside PyTorch.

It needs a GPU, NumPy and PyTorch, ends within ten minutes, and exits with 1 if a check fails.
"""

import argparse
import gzip
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic

import numpy as np
import pretick
import torch
from cases import CASES, Case, Tensors
from networks import network_of
from peer import WAYS, Peer, Times

from timing import (
    as_batch,
    median_seconds,
    micros,
    print_row,
    random_series,
    times_of,
    window_of,
)

HERE = Path(__file__).parent
# Of the answers' greatest magnitude.
TOLERANCE = {"float32": 2e-4, "float16": 5e-3}
CHECKED_ANSWERS = 40
TIMED_ANSWERS = 4096
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SANITIZER_SECONDS = 90
COMPILING_SECONDS = 400
# Loading a bundle runs its session, stream and `predict` on the device.
LOAD = "import gzip, sys, pretick; pretick.load(gzip.open(sys.argv[1]).read()).dispose()"


def load(bundle: Path) -> pretick.Model:
    return pretick.load(gzip.decompress(bundle.read_bytes()), instruction_set="cuda")


def name_of(bundle: Path) -> str:
    return bundle.name.split(".")[0]


def stream_of(model: pretick.Model, case: Case, series: Tensors) -> pretick.Stream:
    stream = model.create_stream()
    stream.set({label: rows for label, rows in series.items() if label != case.window})
    return stream


@torch.no_grad()
def check(bundle: Path) -> bool:
    case = CASES[name_of(bundle)]
    series = random_series(case, CHECKED_ANSWERS)
    batch = as_batch(case, series, CHECKED_ANSWERS)
    expected = network_of(name_of(bundle))(*map(torch.from_numpy, batch.values())).numpy().reshape(CHECKED_ANSWERS, -1)
    allowed = TOLERANCE["float16" if ".float16." in bundle.name else "float32"] * np.abs(expected).max()
    if np.ptp(expected, axis=0).max() < 4 * allowed:
        sys.exit(f"{bundle.name}: its answers barely depend on its inputs, so a check would prove nothing")
    model = load(bundle)
    session = model.create_session()
    found = {
        "session": [session.run({label: rows[i] for label, rows in batch.items()})[case.outputs[0]].copy() for i in range(3)],
        "stream": stream_of(model, case, series).run({case.window: series[case.window]})[window_of(case) - 1 :],
        "predict": model.predict(series),
    }
    model.dispose()
    errors = [np.abs(np.reshape(own, (len(own), -1)) - expected[: len(own)]).max() for own in found.values()]
    passes = all(error <= allowed for error in errors)
    print_row(bundle.name, *(f"{error:.1e}" for error in [*errors, allowed]), "passes" if passes else "FAILS")
    return passes


def sanitize(bundle: Path, tool: str) -> bool:
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable, "-c", LOAD, bundle.name]
    # `timeout` ends the sanitizer's child too.
    done = subprocess.run(["timeout", str(SANITIZER_SECONDS), *command], cwd=HERE, capture_output=True, text=True, check=False)
    verdict = {0: "passes", 124: "FAILS: out of time"}.get(done.returncode, f"FAILS\n{(done.stdout + done.stderr)[-1500:]}")
    print(f"{tool} on {bundle.name}: {verdict}", flush=True)
    return done.returncode == 0


def percentiles(times: list[float]) -> list[str]:
    return [micros(float(value)) for value in np.percentile(times, [50, 95])]


def print_headings(*headings: str) -> None:
    print()
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))


def time_whole_inputs(bundles: list[Path], peers: dict[str, list[Times | None]], seconds: float) -> None:
    print_headings("model", "p50", "p95", *WAYS, "ratio", "predict, an answer", "PyTorch's best batch", "ratio")
    ratios = []
    for bundle in bundles:
        case, model, theirs = CASES[name_of(bundle)], load(bundle), peers[name_of(bundle)]
        session, series = model.create_session(), random_series(case, TIMED_ANSWERS)
        session.run(as_batch(case, random_series(case, 1), 1))
        times = times_of(session.run, seconds)
        each = median_seconds(lambda model=model, series=series: model.predict(series), seconds) / TIMED_ANSWERS
        model.dispose()
        alone = [statistics.median(own[1]) if own else np.nan for own in theirs]
        batched = [statistics.median(calls) / size for own in theirs if own for size, calls in own.items()]
        best = min(batched, default=np.nan)
        ratios.append([np.fmin.reduce(alone) / statistics.median(times), best / each])
        print_row(
            name_of(bundle), *percentiles(times), *map(micros, alone), f"{ratios[-1][0]:.2f}x",
            micros(each), micros(best), f"{ratios[-1][1]:.2f}x")
    whole, history = np.exp(np.mean(np.log(ratios), axis=0))
    print(f"\nGeometric means: {whole:.2f}x on whole inputs, {history:.2f}x over history. nan: that peer gave no time.")


def time_ticks(bundles: list[Path], seconds: float) -> None:
    print_headings("a tick after `prepare`", "p50", "p95")
    for bundle in bundles:
        case, model = CASES[name_of(bundle)], load(bundle)
        series = random_series(case, 1)
        stream = stream_of(model, case, series)
        stream.run({case.window: series[case.window]})
        print_row(bundle.name, *percentiles(times_of(stream.tick, seconds, before=stream.prepare)))
        model.dispose()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each timing; default: %(default)s")
    parser.add_argument("--only-answers", action="store_true", help="no sanitizer and no timings")
    arguments = parser.parse_args()
    deadline = monotonic() + COMPILING_SECONDS
    bundles = sorted(HERE.glob("*.ptk.gz"), key=lambda path: path.stat().st_size)
    launched = [bundle for bundle in bundles if ".resident." not in bundle.name]

    print_headings("greatest error of", "session", "stream", "predict", "allowed", "")
    answers = [check(bundle) for bundle in bundles]
    if arguments.only_answers or not all(answers):
        sys.exit(0 if all(answers) else 1)

    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    peers = {name: [Peer(name, way, arguments.seconds) for way in WAYS] for name in map(name_of, launched)}
    everyone = [peer for own in peers.values() for peer in own]
    try:
        # A sanitizer slows kernels many times, and each call has ten seconds, so it takes the smallest models.
        with ThreadPoolExecutor() as pool:
            sanitized = [all(pool.map(sanitize, launched[:2], [tool] * 2)) for tool in SANITIZERS]
        for peer in everyone:
            peer.wait(deadline)
        time_whole_inputs(launched, {name: [peer.times() for peer in own] for name, own in peers.items()}, arguments.seconds)
    finally:
        for peer in everyone:
            peer.end()
    time_ticks(bundles, arguments.seconds)
    sys.exit(0 if all(sanitized) else 1)


if __name__ == "__main__":
    main()
