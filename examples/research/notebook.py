"""From recordings to a C library: python notebook.py RECORDINGS OUT

RECORDINGS holds Binance's spot ETHUSDT and BTCUSDT for the last six minutes of 8 August 2024 and the first five of the
9th. That shows the path, and is far too little for a strategy. Needs lightgbm, onnx, polars, torch, make and cc.
"""

import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pretick
import torch

recordings, out = (Path(argument).absolute() for argument in sys.argv[1:])
out.mkdir(parents=True, exist_ok=True)
earlier, later = ({coin: recordings / f"spot_{coin}usdt_{day}.gz" for coin in ("eth", "btc")} for day in (20240808, 20240809))

# %% Features of ETH, which is traded, and of BTC, which may lead it. Each message of either makes a row.
spec = {
    "instruments": {"eth": {}, "btc": {}},
    "features": [
        "tilt = imbalance(1)",
        "btc_tilt = btc.imbalance(1)",
        "flow = zscore(ofi(200ms), 2s)",
        "btc_flow = btc.flow",
        "move = return(100ms)",
        "behind = btc.move - move",
        "stretch = zscore(log(btc.mid / mid), 2s)",
    ],
    "labels": ["500ms"],
    "execution": {"horizon": "500ms", "notional": 1000, "feeBp": 1},
}
features = pretick.Pipeline(spec)
names, [label] = list(features.features), features.labels

# Neighbouring rows are nearly copies, so the split is by time. No label of the first day reaches into the second.
train = pl.DataFrame(features.run(**earlier))
x, y = train[names].to_numpy().astype(np.float32), train[label].to_numpy().astype(np.float32)
ready = (train["status"] == "ready").to_numpy()
usable = ready & np.isfinite(y)

# %% Trees see one row.
settings = {"num_leaves": 8, "min_data_in_leaf": 1000, "num_threads": 1, "verbose": -1}
booster = lightgbm.train(settings, lightgbm.Dataset(train[names].filter(usable).to_numpy(), y[usable], feature_name=names), 40)
trees = pretick.compile(booster)

# %% A GRU sees the last 16 rows, if none of them is missing.
WINDOW = 16


class Net(torch.nn.Module):
    def __init__(self, deviation):
        super().__init__()
        self.register_buffer("deviation", deviation)
        self.gru = torch.nn.GRU(len(deviation), 16, batch_first=True)
        self.head = torch.nn.Linear(16, 1)

    def forward(self, x):
        return self.head(self.gru(x / self.deviation)[0][:, -1])


torch.manual_seed(0)
torch.set_num_threads(1)
ends = torch.from_numpy(np.flatnonzero(usable & (np.convolve(ready, np.ones(WINDOW))[: len(ready)] == WINDOW)))
rows, targets = torch.from_numpy(x), torch.from_numpy(y)
net = Net(rows[ends].std(0))
optimizer = torch.optim.Adam(net.parameters(), 5e-3)
for batch in ends[torch.randperm(len(ends))].split(512):
    windows = rows[batch[:, None] + torch.arange(1 - WINDOW, 1)]
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(net(windows)[:, 0], targets[batch]).backward()
    optimizer.step()
gru = pretick.compile(net.eval(), windows, window="x")

# %% Scores, on the day that neither model has seen.
pipelines = {name: pretick.Pipeline({**spec, "model": model}) for name, model in {"trees": trees, "gru": gru}.items()}
tables = {name: pl.DataFrame(pipeline.run(**later)) for name, pipeline in pipelines.items()}
for name, table in tables.items():
    correlation = table.drop_nans(["score", label]).select(pl.corr("score", label)).item()
    print(f"{name}: scores correlate {correlation:.2f} with the coming return")
tables["gru"].write_parquet(out / "scores.parquet")

# %% `predict` gives the same scores for any table of features. A window's score belongs to its last row.
scores = tables["gru"]["score"].to_numpy()[WINDOW - 1 :]
np.testing.assert_array_equal(gru.predict(tables["gru"][names])[np.isfinite(scores), 0], scores[np.isfinite(scores)])

# %% The cost of latency. Picking the best threshold from this table would need a third day to judge it on.
for name, pipeline in pipelines.items():
    study = pipeline.study(**later, latencies=["0", "1ms", "10ms", "50ms"], thresholds=[0.25, 0.5])
    print(name, pl.DataFrame(study.results)["threshold", "latency", "trades", "edge_bp", "edge_bp_low", "net_edge_bp"])

# %% The C libraries that go to the trading engine give the same scores, bit for bit.
events = out / "later.events"
features.decode(**later).tofile(events)
for name, pipeline in pipelines.items():
    library = out / name
    pipeline.save_library(library, name="alpha")
    subprocess.run(["make", "-s", "-C", library, "-f", "alpha.mk"], check=True)
    source = Path(__file__).with_name("signals.c")
    subprocess.run(["cc", "-I", library, source, library / "libalpha_pipeline.a", "-lm", "-o", library / "signals"], check=True)
    in_c = np.frombuffer(subprocess.check_output([library / "signals", events]), np.uint64)
    np.testing.assert_array_equal(in_c, tables[name]["score"].to_numpy().view(np.uint64))
    print(f"{name}: C gives the same bits for {np.isfinite(in_c.view(np.float64)).sum():,} scores")
