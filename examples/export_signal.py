"""Writes the example model, a window of input for it, PyTorch's answer, and more ticks.

It needs torch and onnx. The weights are random and the quotes are made up: the model shows how to use Pretick,
and predicts nothing.
"""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

HERE = Path(__file__).parent
FEATURES = ["return", "spread", "imbalance", "volume"]
WINDOW = 16


class Signal(nn.Module):
    """From the last few ticks, the odds that the price goes down, stays or goes up."""

    def __init__(self, hidden: int = 32):
        super().__init__()
        self.embed = nn.Linear(len(FEATURES), hidden)
        self.lstm = nn.LSTM(hidden, hidden, batch_first=True)
        self.head = nn.Linear(hidden, 3)

    def forward(self, ticks: Tensor) -> Tensor:
        states, _ = self.lstm(self.embed(ticks).relu())
        return self.head(states[:, -1]).softmax(-1)


def write_table(name: str, ticks: Tensor) -> None:
    rows = [",".join(f"{value:.4f}" for value in row) for row in ticks]
    (HERE / name).write_text("\n".join([",".join(FEATURES), *rows]) + "\n")


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    model = Signal().eval()
    for parameter in model.parameters():  # as initialised, it would barely react to its input
        parameter.normal_(0, 0.3)
    ticks = torch.randn(1, WINDOW, len(FEATURES)).round(decimals=4)
    torch.onnx.export(model, (ticks,), HERE / "signal.onnx", input_names=["ticks"], output_names=["odds"], dynamo=False)
    write_table("ticks.csv", ticks[0])
    write_table("history.csv", torch.randn(16 * WINDOW, len(FEATURES)))
    (HERE / "odds.json").write_text(json.dumps({"odds": model(ticks).tolist()}) + "\n")


if __name__ == "__main__":
    main()
