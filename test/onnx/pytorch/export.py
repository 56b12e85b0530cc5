"""Writes the models beside this file, with PyTorch's own answers: masks and lists, from both exporters."""

import json
import math
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.jit._script import script

WEIGHT = torch.linspace(-1, 1, 9).reshape(3, 3)


def assigned(x, index, value):
    y = x.clone()
    y[index] = value
    return y


def added(x, index, value):
    y = x.clone()
    y[index] += value
    return y


def assignments(x):
    mask, rows = x > 0.5, x[:, :, 0] > 0
    return {
        "scalar": assigned(x, mask, 0.25),
        "function": assigned(x, mask, x[mask].log() + 1),
        "add": added(x, mask, 2.0),
        "add_selected": added(x, mask, (x * x)[mask]),
        "other_mask": assigned(x, x.flip(1) > 0.5, x[mask]),
        "rows_scalar": assigned(x, rows, -1.0),
        "rows_function": assigned(x, rows, x[rows].tanh() * WEIGHT[0]),
        "rows_add": added(x, rows, WEIGHT[1]),
        "rows_layer": assigned(x, rows, nn.functional.linear(x[rows], WEIGHT, WEIGHT[2]).softmax(-1)),
        "centred": assigned(x, mask, x[mask] - x[mask].mean()),
    }


def reductions(x):
    mask, rows, steps = x > 0.5, x[:, :, 0] > 0, x[0, :, 1] > 0
    some = x >= x.mean()
    return {
        "sum": x[mask].sum(),
        "mean": x[mask].mean(),
        "log_sum": x[mask].log().sum(),
        "max": (-x[some]).max(),
        "min": x[some].min(),
        "argmax": x[some].argmax(),
        "norm": x[mask].norm(),
        "rows_mean": x[rows].mean(0),
        "rows_all": x[rows].mean(),
        "inner_mean": x[:, steps].mean(1),
        "softmax": (x[some].softmax(0) * x[some]).sum(),
    }


def spreads(x):
    some = x >= x.mean()
    return {"std": x[some].std(), "var": x[some].var(unbiased=False)}


def positions(x):
    mask, some = x > 0.5, x >= x.mean()
    chosen = x[mask]
    return {
        "where": assigned(x, torch.where(mask), 3.0),
        "twice": chosen[chosen < 1].sum(),
        "first": x[some][0],
        "last": x[some][-1],
        "masked_scatter": x.masked_scatter(mask, x * 2),
        "column": assigned(x, (x[:, :, 0] > 0, 1), 7.0),
    }


def experts(x):
    """Rows that are routed to a layer, in the ways that mixtures of experts are written."""
    tokens = x.reshape(-1, 3)
    weights, choices = tokens.softmax(-1).topk(2)
    rows, ranks = torch.where(choices == 0)
    share = (tokens[rows] @ WEIGHT) * weights[rows, ranks, None]
    mask, some = tokens[:, 0] > 0, x[x >= x.mean()]
    return {
        "index_add": tokens.index_add(0, rows, share),
        "add": added(tokens, rows, share),
        "nonzero": assigned(tokens, mask.nonzero().squeeze(1), 1.0),
        "convolution": nn.functional.conv1d(tokens[mask][:, None], WEIGHT[:, None], padding=1).sum(0),
        "gather": tokens[mask].gather(1, choices[mask]).sum(0),
        "sort": (some.sort(descending=True).values * some).sum(),
    }


def older(x):
    """What only the TorchScript exporter can write."""
    steps = x[0, :, 1] > 0
    return {
        "batch_norm": nn.functional.batch_norm(x[0][steps], WEIGHT[0], WEIGHT[2], WEIGHT[1], WEIGHT[0]).sum(0),
        "inner_axis": assigned(x, (slice(None), steps), x[:, steps] * 2),
        "masked_select": x.masked_select(x > 0.5).sum(),
    }


class Outputs(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return tuple(self.function(x).values())


class Lists(nn.Module):
    def forward(self, x: Tensor):
        levels: list[Tensor] = [x[:, 0]]
        for row in x.unbind(1):
            if bool(row.sum() > 0):
                levels.append(levels[-1] + row)
            else:
                levels.append(levels[-1] * 0.5)
        levels.pop(0)
        parts = list(x.split(3, 1))
        for i in range(len(parts)):
            parts[i] = parts[i] * (i + 2)
        return torch.stack(levels, 1), torch.cat(parts, 1)


def described(tensor):
    data = ["NaN" if math.isnan(value) else value for value in tensor.flatten().tolist()]
    return {"dtype": str(tensor.dtype).removeprefix("torch."), "dims": list(tensor.shape), "data": data}


def write(name, module, names, dynamo):
    torch.manual_seed(0)
    # The masks hold for some elements, for all, and for none.
    inputs = [(x * 64).round() / 64 for x in (torch.randn(2, 4, 3), torch.rand(2, 4, 3) + 1, -torch.rand(2, 4, 3))]
    folder = Path(__file__).parent / f"{name}_{'dynamo' if dynamo else 'torchscript'}"
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    options = {"input_names": ["x"], "output_names": names, "external_data": False, "verbose": False}
    torch.onnx.export(module.eval(), (inputs[0],), path, dynamo=dynamo, **options)
    model = onnx.load(path)
    # Stack traces hold the paths of whoever ran this.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
        part.ClearField("metadata_props")
    model.graph.ClearField("value_info")
    onnx.save(model, path)
    runs = [
        {"inputs": {"x": described(x)}, "outputs": dict(zip(names, map(described, module(x)), strict=True))}
        for x in inputs
    ]
    case = {"model": path.name, "source": f"torch {torch.__version__}", "atol": 1e-5, "rtol": 1e-5, "runs": runs}
    (folder / "case.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    write("lists", script(Lists()), ["levels", "parts"], dynamo=False)
    for function in (older, assignments, reductions, spreads, positions, experts):
        for dynamo in (False,) if function is older else (False, True):
            write(function.__name__, Outputs(function), [f"y_{n}" for n in function(torch.randn(2, 4, 3))], dynamo)
