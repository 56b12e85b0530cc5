"""PyTorch's answers for test/train/pytorch.test.ts: python autograd.py ZOO OUT NAME...

For each of the zoo's models it writes a table of rows, and what autograd and AdamW make of them.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch.nn import functional as F

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
from train import CASES, build, predict, sample_shape

BATCH = 2
QUANTILES = torch.linspace(0.1, 0.9, 9)
STEPS, RATE, DECAY, CLIP, PROXIMAL = 5, 0.003, 0.1, 0.5, 2.0


def objective(name: str, y: torch.Tensor):
    """The loss that suits the model, and targets for it."""
    if name in ("ppo", "deeplob") or name.startswith("encoder"):
        return "cross-entropy", torch.randint(3, (BATCH, 1)).float(), lambda y, t: F.nll_loss(y.log(), t[:, 0].long())
    if name.startswith("tft"):

        def pinball(y, targets):
            miss = targets[..., None] - y.unflatten(1, (-1, 9))
            return torch.maximum(QUANTILES * miss, (QUANTILES - 1) * miss).mean()

        return "quantile", torch.randn(BATCH, y.shape[1] // 9), pinball
    return "squared", torch.randn_like(y), F.mse_loss


def locate(path: Path, parameters: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Where each initializer's elements lie among the module's parameters, or -1.

    Exporters rename, transpose, reorder and join tensors, but random values tell them apart. A value that occurs twice
    in one tensor is left out, as is a tensor that the exporter computed from others.
    """
    starts = np.cumsum([0, *map(len, parameters)])
    flat = np.concatenate(parameters)
    places = {}
    for tensor in onnx.load(path).graph.initializer:
        values = numpy_helper.to_array(tensor).ravel()
        if values.dtype != np.float32:
            continue
        probes = np.isin(flat[starts[:-1]], values) & np.isin(flat[starts[1:] - 1], values)
        parts = [i for i in np.flatnonzero(probes) if np.isin(parameters[i], values).all()]
        if not parts or sum(len(parameters[i]) for i in parts) != len(values):
            continue
        candidates = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in parts])
        distinct, first, counts = np.unique(flat[candidates], return_index=True, return_counts=True)
        found = np.searchsorted(distinct, values)
        places[tensor.name] = np.where(counts[found] == 1, candidates[first[found]], -1)
    return places


def answer(zoo: Path, out: Path, name: str) -> None:
    case = CASES[name]
    model = build(case)
    parameters = list(model.parameters())
    places = locate(zoo / name / "model.onnx", [p.detach().numpy().ravel() for p in parameters])
    length, width = sample_shape(case)
    table = torch.randn(length + BATCH - 1, width)
    rows = torch.stack([table[i : i + length] for i in range(BATCH)])
    kind, targets, criterion = objective(name, predict(model, case, rows))

    def save(label: str, tensors) -> None:
        torch.cat([t.detach().flatten() for t in tensors]).numpy().tofile(out / f"{name}.{label}")

    save("features", [table])
    save("targets", [torch.full((length - 1, targets.shape[1]), torch.nan), targets])
    loss = criterion(predict(model, case, rows), targets)
    save("gradient", torch.autograd.grad(loss, parameters, materialize_grads=True))
    np.concatenate(list(places.values())).astype(np.int32).tofile(out / f"{name}.places")
    facts = {"kind": kind, "loss": loss.item(), "tensors": {key: len(value) for key, value in places.items()}}
    (out / f"{name}.json").write_text(json.dumps(facts))

    if kind == "squared" and name in ("dqn", "lstm_s"):
        anchors = [p.detach().clone() for p in parameters]
        optimizer = torch.optim.AdamW(parameters, RATE, weight_decay=DECAY)
        for _ in range(STEPS):
            optimizer.zero_grad()
            distance = sum((p - anchor).square().sum() for p, anchor in zip(parameters, anchors))
            (criterion(predict(model, case, rows), targets) + PROXIMAL / 2 * distance).backward()
            torch.nn.utils.clip_grad_norm_(parameters, CLIP)
            optimizer.step()
        save("trained", parameters)


torch.set_num_threads(1)
for model_name in sys.argv[3:]:
    answer(Path(sys.argv[1]), Path(sys.argv[2]), model_name)
