"""pytorch-forecasting's TemporalFusionTransformer, from raw values to quantiles in the target's own units."""

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Trainer, seed_everything
from pytorch_forecasting import (
    EncoderNormalizer,
    TemporalFusionTransformer,
    TimeSeriesDataSet,
)

PAST, FUTURE = 50, 10
TARGET, UNKNOWN, KNOWN = "price", ["volume", "spread"], ["minute"]


class RawTft(torch.nn.Module):
    """Does what TimeSeriesDataSet does to a window, then runs the network, which unscales its own output."""

    def __init__(self, tft, dataset):
        super().__init__()
        self.tft, self.dataset = tft, dataset
        # Every window is full, so the LSTMs need no `lengths`. With them they pack sequences, which ONNX lacks.
        for lstm in (tft.lstm_encoder, tft.lstm_decoder):
            lstm.register_forward_pre_hook(lambda _, args, kwargs: (args, {}), with_kwargs=True)

    def standardized(self, name, values):
        scaler = self.dataset.get_transformer(name)
        return (values - float(scaler.mean_[0])) / float(scaler.scale_[0])

    def forward(self, past, future, symbol):
        target = past[..., 0]
        center = target.mean(1, keepdim=True)
        scale = target.std(1, keepdim=True) + torch.finfo(torch.float32).eps

        def columns(names, values, steps):
            scaled = {name: self.standardized(name, values[..., i]) for i, name in enumerate(names) if name != TARGET}
            if TARGET in names:
                scaled[TARGET] = (target - center) / scale
            scaled[f"{TARGET}_center"] = self.standardized(f"{TARGET}_center", center)
            scaled[f"{TARGET}_scale"] = self.standardized(f"{TARGET}_scale", scale)
            scaled["relative_time_idx"] = steps[None] / PAST
            # The decoder never reads what is unknown in the future.
            scaled = {**dict.fromkeys([TARGET, *UNKNOWN], torch.zeros(1, 1)), **scaled}
            return torch.stack([scaled[name].expand(1, len(steps)) for name in self.dataset.reals], -1)

        batch = {
            "encoder_cont": columns([TARGET, *UNKNOWN, *KNOWN], past, torch.arange(-PAST, 0.0)),
            "decoder_cont": columns(KNOWN, future, torch.arange(0.0, FUTURE)),
            "encoder_cat": symbol.expand(1, PAST, 1),
            "decoder_cat": symbol.expand(1, FUTURE, 1),
            "encoder_lengths": torch.tensor([PAST]),
            "decoder_lengths": torch.tensor([FUTURE]),
            "target_scale": torch.cat([center, scale], 1),
        }
        return self.tft(batch).prediction


def random_walk(symbol, price, rows=200):
    return pd.DataFrame(
        {
            "symbol": symbol,
            "time": np.arange(rows),
            "price": price + np.random.randn(rows).cumsum(),
            "volume": np.random.exponential(500, rows),
            "spread": np.random.uniform(0.01, 0.05, rows),
            "minute": np.arange(rows) % 60.0,
        }
    )


seed_everything(0)
table = pd.concat([random_walk("AAA", 100), random_walk("BBB", 40)], ignore_index=True)
dataset = TimeSeriesDataSet(
    table,
    time_idx="time",
    target=TARGET,
    group_ids=["symbol"],
    max_encoder_length=PAST,
    max_prediction_length=FUTURE,
    static_categoricals=["symbol"],
    time_varying_known_reals=KNOWN,
    time_varying_unknown_reals=[TARGET, *UNKNOWN],
    target_normalizer=EncoderNormalizer(),
    add_relative_time_idx=True,
    add_target_scales=True,
)
tft = TemporalFusionTransformer.from_dataset(dataset, hidden_size=64, hidden_continuous_size=16, lstm_layers=2)
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
Trainer(max_steps=5, **quiet).fit(tft, dataset.to_dataloader(batch_size=32))

# The library predicts from the table; the exported model gets the same rows, unscaled.
recent = table[table.symbol == "BBB"].tail(PAST + FUTURE + 2)
windows = [recent.iloc[start : start + PAST + FUTURE] for start in range(3)]
inputs = {
    "past": np.float32([window[[TARGET, *UNKNOWN, *KNOWN]][:PAST] for window in windows]),
    "future": np.float32([window[KNOWN][PAST:] for window in windows]),
    "symbol": np.int64([dataset.transform_values("symbol", window.symbol[:1]) for window in windows]),
}
quantiles = [tft.predict(window, mode="quantiles", trainer_kwargs=dict(quiet)) for window in windows]
np.savez("inputs.npz", **inputs)
np.savez("outputs.npz", quantiles=torch.cat(quantiles))

example = tuple(torch.from_numpy(values[:1]) for values in inputs.values())
raw = RawTft(tft, dataset).eval()
torch.onnx.export(raw, example, "model.onnx", input_names=list(inputs), output_names=["quantiles"], dynamo=False)
