"""The zoo's networks, with weights that repeat. `python networks.py FOLDER NAME...` exports them.

A bundle of such weights compresses to almost nothing, and any PyTorch makes the same ones from the seed.
"""

import math
import sys
from pathlib import Path

import numpy as np
import torch
from cases import CASES, Case
from torch import nn

# A prime, so that a wrong stride or tile reads other values.
PERIOD = 61


@torch.no_grad()
def draw_repeating(model: nn.Module, _case: Case) -> None:
    random = np.random.RandomState(0)
    for name, parameter in model.named_parameters():
        if parameter.dim() > 1:
            inputs = parameter[0].numel()
            # Equal terms add up, where independent ones would partly cancel.
            values = np.resize(random.standard_normal(PERIOD), parameter.shape) / math.sqrt(inputs * max(1, inputs / PERIOD))
        else:
            is_gain = name.endswith("weight")
            values = is_gain + 0.2 * random.standard_normal(parameter.shape)
        parameter.copy_(torch.from_numpy(values))
    model.eval()


def network_of(name: str) -> nn.Module:
    model = CASES[name].build()
    draw_repeating(model, CASES[name])
    return model


if __name__ == "__main__":
    from export import export_network

    for wanted in sys.argv[2:]:
        folder = Path(sys.argv[1], wanted)
        folder.mkdir(parents=True)
        export_network(CASES[wanted], folder, draw_repeating)
