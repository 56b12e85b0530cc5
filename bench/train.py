"""PyTorch's side of bench/train.ts: python train.py NAME BATCH SECONDS prints the times of one training step as JSON.

It builds the zoo's module of that name, with the weights that the zoo's file has.
"""

import json
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).parent / "zoo"))
from cases import CASES, Case, roughen

UNROLL = 16


def build(case: Case) -> nn.Module:
    """Dropout is off and batch norms are fixed, as they are in the ONNX file."""
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)
    model = case.build()
    roughen(model, case)
    for module in model.modules():
        if isinstance(module, nn.RNNBase):
            module.train()
    return model


def predict(model: nn.Module, case: Case, rows: Tensor) -> Tensor:
    """The first output for samples of [batch, rows, features], where a row has each input in turn."""
    batch = len(rows)
    if case.state:
        states = [torch.zeros(shape[0], batch, *shape[2:]) for name, shape in case.inputs.items() if name in case.state]
        if hasattr(model, "rnn"):  # Its users would train it on whole sequences.
            return model(rows, *states)[0]
        for row in rows.unbind(1):
            y, *states = model(row, *states)
        return y
    inputs, start = [], 0
    for name, shape in case.inputs.items():
        slides = name == case.window
        width = torch.Size(shape[1 + slides :]).numel()
        columns = rows[:, :, start : start + width]
        inputs.append(columns if slides else columns[:, -1].reshape(batch, *shape[1:]))
        start += width
    result = model(*inputs)
    return (result[0] if isinstance(result, tuple) else result).flatten(1)


def sample_shape(case: Case) -> tuple[int, int]:
    rows = UNROLL if case.state else case.inputs[case.window][1] if case.window else 1
    widths = [torch.Size(shape[1 + (name == case.window) :]).numel() for name, shape in case.inputs.items() if name not in case.state]
    return rows, sum(widths)


def median_step(case: Case, batch: int, seconds: float, **optimizer_options: bool) -> float:
    """In microseconds. The batch is ready-made, and the gradient is not clipped."""
    model = build(case)
    rows = torch.randn(batch, *sample_shape(case))
    targets = torch.randn_like(predict(model, case, rows))
    optimizer = torch.optim.AdamW(model.parameters(), **optimizer_options)
    for span in (seconds / 4, seconds):
        times, deadline = [], time.perf_counter() + span
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            optimizer.zero_grad()
            nn.functional.mse_loss(predict(model, case, rows), targets).backward()
            optimizer.step()
            times.append(time.perf_counter() - start)
    return 1e6 * sorted(times)[len(times) // 2]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    found = CASES.get(sys.argv[1].removesuffix("_other"))
    settings = (found, int(sys.argv[2]), float(sys.argv[3]))
    print(json.dumps({"usual": median_step(*settings), "fused": median_step(*settings, fused=True)} if found else {}))
