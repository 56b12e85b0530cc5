"""The benchmark networks by name, with their shapes and how their weights are drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import architectures as arch
import numpy as np
import torch
from torch import nn

Tensors = dict[str, np.ndarray]


@dataclass
class Case:
    build: Callable[[], nn.Module]
    inputs: dict[str, list[int]]
    outputs: list[str] = field(default_factory=lambda: ["y"])
    window: str | None = None  # the input whose axis 1 is a sliding window of ticks
    state: dict[str, str] = field(default_factory=dict)  # input <- the output that feeds it on the next call
    dynamo: bool = True
    default: bool = True


def tft(hidden: int, layers: int, window: int = 50, **options) -> Case:
    shapes = {"static": [1, 5], "past": [1, window, 20], "future": [1, 10, 10]}
    return Case(lambda: arch.Tft(5, 20, 10, hidden, layers, 8, 9), shapes, ["quantiles"], "past", **options)


def window_lstm(steps: int, features: int, hidden: int, layers: int, **options) -> Case:
    return Case(lambda: arch.WindowRnn(nn.LSTM, features, hidden, layers), {"x": [1, steps, features]}, window="x", dynamo=False, **options)


CASES = {
    "dqn": Case(lambda: arch.DuelingDqn(64, 128, 3), {"x": [1, 64]}),
    "ppo": Case(lambda: arch.Ppo(64, 128, 3), {"x": [1, 64]}, ["policy", "value"]),
    "mlp_295k": Case(lambda: arch.mlp([256, 384, 384, 128]), {"x": [1, 256]}),
    "lstm_step": Case(
        lambda: arch.StepLstm(128, 2, 32), {"x": [1, 1, 128], "h": [2, 1, 128], "c": [2, 1, 128]},
        ["y", "h_next", "c_next"], state={"h": "h_next", "c": "c_next"}, dynamo=False),
    "mamba2_step": Case(
        lambda: arch.StepMamba2(20, 64, 16, 32, 2), {"x": [1, 20], "conv": [2, 1, 160, 3], "ssm": [2, 1, 4, 32, 16]},
        ["y", "conv_next", "ssm_next"], state={"conv": "conv_next", "ssm": "ssm_next"}),
    "lstm_s": window_lstm(64, 128, 96, 2),
    "lstm_m": window_lstm(96, 192, 160, 3),
    "lstm_l": window_lstm(128, 512, 736, 4, default=False),
    "cnn_tiny": Case(lambda: arch.CausalCnn(128, 8, [1, 1, 1]), {"x": [1, 32, 128]}, window="x"),
    "mamba2": Case(lambda: arch.WindowMamba2(20, 64, 16, 32, 2), {"x": [1, 50, 20]}, window="x"),
    "encoder": Case(lambda: arch.Encoder(40, 50, 64, 4, 2), {"x": [1, 50, 40]}, window="x"),
    "encoder_512": Case(lambda: arch.Encoder(40, 512, 64, 4, 2), {"x": [1, 512, 40]}, window="x"),
    "deeplob": Case(lambda: arch.DeepLob(32, 64), {"x": [1, 100, 40]}, window="x", dynamo=False),
    "tft_64": tft(64, 2),
    "tft_128": tft(128, 3, dynamo=False),
    "tft_256": tft(256, 4, dynamo=False, default=False),
    "tft_512": tft(512, 6, dynamo=False, default=False),
    "tft_128_w256": tft(128, 3, window=256, dynamo=False, default=False),
    "tft_128_w512": tft(128, 3, window=512, dynamo=False, default=False),
    "encoder_256": Case(lambda: arch.Encoder(40, 256, 64, 4, 2), {"x": [1, 256, 40]}, window="x", default=False),
    # Sizes that are no multiple of a vector, so that nothing is tuned to the round ones above.
    "dqn_odd": Case(lambda: arch.DuelingDqn(37, 202, 7), {"x": [1, 37]}, default=False),
    "lstm_odd": window_lstm(45, 27, 75, 2, default=False),
    "gru": Case(lambda: arch.WindowRnn(nn.GRU, 40, 100, 2), {"x": [1, 60, 40]}, window="x", dynamo=False, default=False),
    "cnn_dilated": Case(lambda: arch.CausalCnn(50, 3, [1, 2, 4, 8]), {"x": [1, 70, 50]}, window="x", default=False),
    "mamba2_wide": Case(lambda: arch.WindowMamba2(30, 96, 24, 24, 3), {"x": [1, 75, 30]}, window="x", default=False),
    "encoder_odd": Case(lambda: arch.Encoder(23, 77, 90, 5, 3), {"x": [1, 77, 23]}, window="x", default=False),
    "deeplob_small": Case(lambda: arch.DeepLob(20, 48), {"x": [1, 60, 40]}, window="x", dynamo=False, default=False),
    "tft_40": tft(40, 1, window=33, default=False),
}

# Far from the default set in width, batch and window: what `--far` exports.
FAR = {
    "mlp_7": Case(lambda: arch.mlp([7, 7, 7, 1], nn.Tanh), {"x": [1, 7]}),
    "mlp_1000": Case(lambda: arch.mlp([100, 1000, 1000, 10]), {"x": [1, 100]}),
    "mlp_batch_3": Case(lambda: arch.mlp([100, 1000, 1000, 3], nn.GELU), {"x": [3, 100]}),
    "mlp_batch_256": Case(lambda: arch.mlp([100, 200, 100, 3]), {"x": [256, 100]}),
    "lstm_window_5": window_lstm(5, 30, 100, 2),
    "lstm_window_2000": window_lstm(2000, 7, 7, 1),
    "gru_batch_3": Case(lambda: arch.WindowRnn(nn.GRU, 20, 100, 2), {"x": [3, 50, 20]}, dynamo=False),
    "cnn_7": Case(lambda: arch.CausalCnn(7, 3, [1, 2, 4, 8, 16, 32, 64]), {"x": [1, 300, 7]}, window="x"),
    "encoder_2000": Case(lambda: arch.Encoder(10, 2000, 32, 4, 2), {"x": [1, 2000, 10]}, window="x"),
    "mamba2_300": Case(lambda: arch.WindowMamba2(20, 128, 64, 64, 3), {"x": [1, 300, 20]}, window="x"),
    "nbeats": Case(lambda: arch.NBeats(100, 10, 250, 6), {"x": [1, 100, 1]}, window="x"),
    "patchtst": Case(lambda: arch.PatchTst(336, 24, 16, 100, 4, 3), {"x": [1, 336, 7]}, window="x"),
    "lstm_l": CASES["lstm_l"],
    "tft_512": CASES["tft_512"],
}
CASES |= {name: replace(case, default=False) for name, case in FAR.items()}


@torch.no_grad()
def roughen(model: nn.Module, case: Case) -> None:
    """Fresh networks forget old rows and barely react to input, so a wrong engine would pass. Make them react."""
    for name, parameter in model.named_parameters():
        if parameter.dim() > 1 and name != "position":
            parameter.normal_(0, parameter[0].numel() ** -0.5)
        else:
            parameter.add_(torch.randn_like(parameter) * 0.2)
    for module in model.modules():
        if isinstance(module, nn.LSTM):
            for layer in range(module.num_layers):
                getattr(module, f"bias_hh_l{layer}").view(4, -1)[1] += 3  # forget slowly
                getattr(module, f"bias_hh_l{layer}").view(4, -1)[0] -= 1  # and stay out of saturation
                getattr(module, f"weight_hh_l{layer}").mul_(0.5)
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    if any(isinstance(module, nn.BatchNorm2d) for module in model.modules()):
        model.train()(*(torch.randn(8, *shape[1:]) for shape in case.inputs.values()))
    model.eval()
