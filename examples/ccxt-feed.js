// Any exchange that ccxt streams: npm install --ignore-scripts ccxt, then node ccxt-feed.js kraken BTC/USD
import { fileURLToPath } from "node:url";
import { ccxtFeed, loadPipeline } from "pretick/market";

const [exchange, symbol] = process.argv.slice(2);
const plan = await loadPipeline(fileURLToPath(new URL("binance/pipeline.json", import.meta.url)));
await plan.create().run(ccxtFeed({ exchange, symbol }), ({ side, score, timestamp }) => {
  if (side !== 0) console.log(timestamp, side > 0 ? "buy" : "sell", score);
});
