"""Export benchmark models to ONNX, each with three consecutive inputs and PyTorch's outputs.

With no name it writes the default set. It needs the packages in requirements.txt. Weights are random and
seeded: these files measure speed and numerical agreement, never accuracy. Each model gets the ONNX test-data
layout plus a case.json.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from cases import CASES, FAR, Case, Tensors, roughen
from onnx import numpy_helper
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def save(folder: Path, runs: list[tuple[Tensors, Tensors]], facts: dict) -> None:
    for run, (inputs, outputs) in enumerate(runs):
        data = folder / f"test_data_set_{run}"
        data.mkdir(exist_ok=True)
        for kind, tensors in (("input", inputs), ("output", outputs)):
            for index, (name, value) in enumerate(tensors.items()):
                onnx.save_tensor(numpy_helper.from_array(value, name), data / f"{kind}_{index}.pb")
    inputs, outputs = runs[0]
    facts = {"inputs": {name: list(value.shape) for name, value in inputs.items()}, "outputs": list(outputs), **facts}
    (folder / "case.json").write_text(json.dumps(facts) + "\n")


@torch.no_grad()
def consecutive_runs(model: nn.Module, case: Case, count: int) -> list[tuple[Tensors, Tensors]]:
    """The window slides by one row, state is fed back, and the inputs beside a window stay as they are."""
    inputs = {name: torch.zeros(shape) if name in case.state else torch.randn(shape) for name, shape in case.inputs.items()}
    runs = []
    for _ in range(count):
        result = model(*inputs.values())
        outputs = dict(zip(case.outputs, result if isinstance(result, tuple) else (result,)))
        runs.append(({k: v.numpy() for k, v in inputs.items()}, {k: v.numpy() for k, v in outputs.items()}))
        if case.window:
            rows = inputs[case.window]
            inputs = inputs | {case.window: torch.cat([rows[:, 1:], torch.randn_like(rows[:, :1])], 1)}
        else:
            inputs = {name: outputs[case.state[name]] if name in case.state else torch.randn_like(value) for name, value in inputs.items()}
    return runs


def export_network(case: Case, folder: Path, draw_weights: Callable[[nn.Module, Case], None] = roughen) -> None:
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False  # so that the counter sees the recurrent layers' products
    model = case.build()
    draw_weights(model, case)
    example = tuple(torch.randn(shape) for shape in case.inputs.values())
    with FlopCounterMode(display=False) as counter:
        model(*example)
    runs = consecutive_runs(model, case, 3)
    torch.onnx.export(model, example, folder / "model.onnx", input_names=list(case.inputs),
                      output_names=case.outputs, dynamo=case.dynamo, external_data=False, verbose=False)
    exported = onnx.load(folder / "model.onnx")
    for node in exported.graph.node:  # stack traces name the exporting machine's folders
        del node.metadata_props[:]
    onnx.save(exported, folder / "model.onnx")
    save(folder, runs, {"parameters": sum(p.numel() for p in model.parameters()), "flops": counter.get_total_flops(),
                        "window": case.window, "state": case.state})


ENSEMBLES = {"gbt": {"trees": 500, "leaves": 31, "depth": -1}, "gbt_deep": {"trees": 1000, "leaves": 256, "depth": 8}}


def export_trees(folder: Path, trees: int, leaves: int, depth: int, features: int = 64) -> None:
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    random = np.random.default_rng(0)
    x = random.standard_normal((20_000, features), dtype=np.float32)
    y = np.tanh(x @ random.standard_normal(features) / 4) + x[:, 0] * x[:, 1] / 4 + random.standard_normal(len(x)) / 4
    settings = {"num_leaves": leaves, "max_depth": depth, "verbose": -1, "seed": 0}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), trees)
    booster.save_model(folder / "model.txt")
    onnx.save(convert_lightgbm(booster, initial_types=[("x", FloatTensorType([None, features]))]), folder / "model.onnx")
    runs = [({"x": row}, {"variable": booster.predict(row).astype(np.float32)[:, None]}) for row in x[:3, None]]
    save(folder, runs, {"trees": trees, "window": None, "state": {}})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join([*CASES, *ENSEMBLES])}")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "models", help="default: %(default)s")
    parser.add_argument("--far", action="store_true", help="the models that are far from the default set")
    parser.add_argument("--other-exporter", action="store_true",
                        help="swap PyTorch's two exporters, dynamo and TorchScript, and write NAME_other")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*CASES, *ENSEMBLES}:
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    for name in arguments.names or (FAR if arguments.far else ()) or [*(name for name, case in CASES.items() if case.default), "gbt"]:
        swap = arguments.other_exporter and name not in ENSEMBLES
        folder = arguments.out / (f"{name}_other" if swap else name)
        folder.mkdir(parents=True, exist_ok=True)
        if name in ENSEMBLES:
            export_trees(folder, **ENSEMBLES[name])
        else:
            export_network(replace(CASES[name], dynamo=CASES[name].dynamo != swap), folder)
        print(folder.name, (folder / "case.json").read_text(), end="")


if __name__ == "__main__":
    main()
