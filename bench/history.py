"""Times `predict` on a series beside ONNX Runtime, OpenVINO and PyTorch. history.ts builds the bundles and runs this."""

import argparse
import json
import math
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import architectures
import numpy as np
import openvino
import pretick
import torch
from cases import CASES, Case, Tensors, roughen
from torch import nn

import onnxruntime
from timing import as_batch, median_seconds, micros, print_row, random_series, window_of

EXPORTS = Path(__file__).parent / "zoo/models/batched"
WINDOW_BATCHES = (1, 8, 32, 128, 1024)
ROW_BATCHES = (64, 256, 1024)
WHOLE_SERIES_ROWS = (512, 4096, 16384)
# A peer gets no larger batch once one was this much slower than its best, or if a call would take this long.
PAST_THE_BEST = 1.15
LONGEST_CALL_SECONDS = 1.0
LONGEST_SERIES_BYTES = 64 << 20
# A history is many windows long.
FEWEST_ANSWERS = 1000
TOLERANCE = 2e-4

Run = Callable[[], list[np.ndarray]]
# The seconds for each answer, and the batch size at which a peer took them.
Timing = tuple[float, int]


class WholeSeries(nn.Module):
    """A causal network that answers every window of one long input. Its window must cover all that it looks back at."""

    def __init__(self, network: architectures.CausalCnn, window: int):
        super().__init__()
        self.network, self.window = network, window

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.transpose(1, 2)
        for conv in self.network.convs:
            x = x + conv(nn.functional.pad(x, ((conv.kernel_size[0] - 1) * conv.dilation[0], 0))).relu()
        return x[0, :, self.window - 1 :].T


def exported(network: nn.Module, feeds: Tensors, path: Path) -> Path:
    """Each size has a file of its own, since fixed shapes let the peers optimise most."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        torch.backends.mha.set_fastpath_enabled(False)
        example = tuple(map(torch.from_numpy, feeds.values()))
        torch.onnx.export(network.eval(), example, draft, input_names=list(feeds), dynamo=False)
        torch.backends.mha.set_fastpath_enabled(True)
        draft.replace(path)
    return path


def start_onnx_runtime(network: nn.Module, feeds: Tensors, path: Path) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported(network, feeds, path), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def start_openvino(network: nn.Module, feeds: Tensors, path: Path) -> Run:
    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(exported(network, feeds, path), "CPU", settings).create_infer_request()
    for name, values in feeds.items():
        request.get_tensor(name).data[...] = values
    return lambda: list(request.infer(share_outputs=True).to_tuple())


def start_pytorch(network: nn.Module, feeds: Tensors, _: Path) -> Run:
    inputs = [torch.from_numpy(values) for values in feeds.values()]

    @torch.inference_mode()
    def run() -> list[np.ndarray]:
        outputs = network(*inputs)
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


PEERS = {"ONNX Runtime": start_onnx_runtime, "OpenVINO": start_openvino, "PyTorch": start_pytorch}


def time_peers(name: str, model: pretick.Model, seconds: float) -> dict[str, dict[str, Timing]]:
    """Each peer's best on batches and, for a causal network, on the whole series."""
    case = CASES[name]
    torch.manual_seed(0)
    network = case.build()
    roughen(network, case)

    def sweep(peer: str, way: str, own: nn.Module, sizes: tuple[int, ...]) -> Iterator[Timing]:
        best = math.inf
        for size in sizes:
            if math.isfinite(best) and best * size > LONGEST_CALL_SECONDS:
                return
            series = random_series(case, size)
            feeds = as_batch(case, series, size) if own is network else {case.window: series[case.window][None]}
            run = PEERS[peer](own, feeds, EXPORTS / f"{name}_{way}_{size}.onnx")
            ours = model.predict(series)
            for theirs, expected in zip(run(), ours.values() if isinstance(ours, dict) else [ours], strict=True):
                np.testing.assert_allclose(theirs, expected, TOLERANCE, TOLERANCE, err_msg=f"{peer} on {name}, {way} of {size}")
            time = median_seconds(run, seconds) / size
            yield time, size
            if time > PAST_THE_BEST * best:
                return
            best = min(best, time)

    ways = {"batch": (network, WINDOW_BATCHES if case.window else ROW_BATCHES)}
    if isinstance(network, architectures.CausalCnn):
        ways["series"] = (WholeSeries(network, window_of(case)), WHOLE_SERIES_ROWS)
    return {way: {peer: min(sweep(peer, way, *how)) for peer in PEERS} for way, how in ways.items()}


def time_ours(case: Case, model: pretick.Model, seconds: float) -> list[float]:
    """On one thread and on two, with a series that takes one thread about `seconds`."""
    trial = random_series(case, 256)
    rough = median_seconds(lambda: model.predict(trial), 0) / 256
    row_bytes = max(rows[0].nbytes for label, rows in trial.items() if case.window in (None, label))
    answers = max(FEWEST_ANSWERS, min(round(seconds / rough), LONGEST_SERIES_BYTES // row_bytes))
    series = random_series(case, answers)
    return [median_seconds(lambda n=threads: model.predict(series, threads=n), seconds) / answers for threads in (1, 2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=0.25, help="for each timing; default: %(default)s")
    parser.add_argument("--peer-times", type=Path, help="a file that keeps the peers' times for later runs")
    arguments = parser.parse_args()
    if unfit := [path.stem for path in arguments.bundles if path.stem not in CASES or CASES[path.stem].state]:
        sys.exit(f"only the zoo's networks without a state have a batched form, so not {', '.join(unfit)}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    kept = arguments.peer_times
    peer_times = json.loads(kept.read_text()) if kept and kept.exists() else {}

    headings = ["model", "Pretick", *(f"{peer} (batch)" for peer in PEERS), "ratio", "two threads", "whole series", "ratio"]
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))
    window_ratios = {}
    for bundle in arguments.bundles:
        name, model = bundle.stem, pretick.load(bundle)
        if name not in peer_times:
            peer_times[name] = time_peers(name, model, arguments.seconds)
            if kept:
                kept.write_text(json.dumps(peer_times))
        one, two = time_ours(CASES[name], model, arguments.seconds)
        batched = peer_times[name]["batch"].values()
        ratio = min(batched)[0] / one
        whole = ["", ""]
        if on_series := peer_times[name].get("series"):
            (time, _), peer = min((timing, peer) for peer, timing in on_series.items())
            whole = [f"{micros(time)} ({peer})", f"{time / one:.2f}x"]
        peers = [f"{micros(time)} ({size})" for time, size in batched]
        print_row(name, micros(one), *peers, f"{ratio:.2f}x", f"{one / two:.2f}x", *whole)
        if CASES[name].window:
            window_ratios[name] = ratio
    if window_ratios:
        mean, lowest = statistics.geometric_mean(window_ratios.values()), min(window_ratios, key=window_ratios.__getitem__)
        print(f"\nWindow models: {mean:.2f}x in geometric mean; the lowest is {lowest}, at {window_ratios[lowest]:.2f}x.")


if __name__ == "__main__":
    main()
