"""Trades Pretick's scores in hftbacktest, which simulates the orders: python backtest.py OUT

It reads OUT/scores.parquet, which notebook.py wrote, and writes OUT/fills.parquet. Needs hftbacktest, numba and pyarrow.
"""

import sys
from pathlib import Path

import hftbacktest as hft
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numba import njit

THRESHOLD = 0.5  # bp of predicted return
LATENCY = 5_000_000  # ns to the exchange, and as many back
SIZE = 0.1  # ETH
FEE = 1e-4

out = Path(sys.argv[1])
table = pq.read_table(out / "scores.parquet")
time = table["time"].cast(pa.int64()).to_numpy()
bid, ask, score = (np.array(table[name]) for name in ("bid", "ask", "score"))

# %% The market. Small orders that take liquidity need only the best prices: each row removes the last two, and adds its own.
# A strategy that quotes needs depth and trades, from hftbacktest's converters. Those may move the receive times
# (correct_local_timestamp). Move the scores' times by as much, or the strategy sees the future.
quoted = bid < ask
bid, ask = bid[quoted], ask[quoted]
feed = np.zeros((len(bid), 4), hft.event_dtype)
feed["ev"] = hft.DEPTH_EVENT | hft.EXCH_EVENT | hft.LOCAL_EVENT | np.tile([hft.BUY_EVENT, hft.SELL_EVENT], 2)
feed["exch_ts"] = feed["local_ts"] = time[quoted, None]
feed["px"] = np.column_stack([np.roll(bid, 1), np.roll(ask, 1), bid, ask])
feed["qty"] = 0, 0, SIZE, SIZE
feed = feed.ravel()[2:]

asset = (
    hft.BacktestAsset()
    .data(feed)
    .linear_asset(1.0)
    .tick_size(0.01)
    .lot_size(0.0001)
    .constant_order_latency(LATENCY, LATENCY)
    .risk_adverse_queue_model()
    .no_partial_fill_exchange()
    .trading_value_fee_model(FEE, FEE)
)


# %% The strategy: follow each signal with one order at a time, and hold at most SIZE either way.
@njit
def follow(backtest, time, side):
    fills = []
    backtest.elapse(0)  # The clock starts at the first event.
    for row in np.flatnonzero(side):
        wait = time[row] - backtest.current_timestamp
        if wait < 0 or side[row] * backtest.position(0) > SIZE / 2:
            continue
        backtest.elapse(wait)
        if side[row] > 0:
            ended = backtest.submit_buy_order(0, row, 0.0, SIZE, hft.GTC, hft.MARKET, True)
        else:
            ended = backtest.submit_sell_order(0, row, 0.0, SIZE, hft.GTC, hft.MARKET, True)
        if ended:
            break
        fills.append((row, backtest.orders(0).get(row).exec_price))
    state = backtest.state_values(0)
    return fills, state.position, state.balance, state.fee


side = (score > THRESHOLD).astype(int) - (score < -THRESHOLD)
fills, position, balance, fee = follow(hft.HashMapMarketDepthBacktest([asset]), time, side)

# %%
rows, prices = map(np.array, zip(*fills))
pq.write_table(pa.table({"time": table["time"].take(rows), "side": side[rows], "price": prices}), out / "fills.parquet")
profit = balance + position * (bid[-1] + ask[-1]) / 2
print(f"{len(rows)} fills made {profit:.2f} USDT, and paid {fee:.2f} in fees")
