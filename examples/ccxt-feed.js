// Any exchange that ccxt streams, as a feed: npm install ccxt, then node ccxt-feed.js kraken BTC/USD
import { fileURLToPath } from "node:url";
import ccxt from "ccxt";
import { loadPipeline, now } from "pretick/market";

/** @returns {import("pretick/market").Feed} */
function ccxtFeed(exchange, symbol) {
  async function watchBook(market, onTick) {
    for (;;) {
      const { bids, asks } = await exchange.watchOrderBook(symbol);
      market.advance(now());
      market.setBook(bids.slice(0, market.depth), asks.slice(0, market.depth));
      onTick();
    }
  }
  async function watchTrades(market, onTick) {
    for (;;) {
      const trades = await exchange.watchTrades(symbol);
      market.advance(now());
      for (const { side, amount, price } of trades) market.trade(side === "buy" ? amount : -amount, price);
      onTick();
    }
  }
  return (market, onTick) => Promise.race([watchBook(market, onTick), watchTrades(market, onTick)]);
}

const [name, symbol] = process.argv.slice(2);
const plan = await loadPipeline(fileURLToPath(new URL("binance/pipeline.json", import.meta.url)));
await plan.create().run(ccxtFeed(new ccxt.pro[name](), symbol), ({ side, score, timestamp }) => {
  if (side !== 0) console.log(timestamp, side > 0 ? "buy" : "sell", score);
});
