// The real ccxt, with its code for Upbit, against a server on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, Socket } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { liveFeed } from "../../src/market/feeds/open.ts";
import { eventually, liveOptions, Watched } from "./live-support.ts";

/** Stops a connection to any other place before it starts. Returns the places that were asked for. */
function confineTo(place: string): Set<string> {
  const asked = new Set<string>();
  const { connect } = Socket.prototype;
  const spy = vi.spyOn(Socket.prototype, "connect").mockImplementation(function (this: Socket, ...args: unknown[]) {
    const { host, port } = args.flat()[0] as { host?: string; port?: number };
    asked.add(`${host}:${port}`);
    if (`${host}:${port}` !== place) throw new Error(`the test allows no connection to ${host}:${port}`);
    return Reflect.apply(connect, this, args);
  });
  onTestFinished(() => spy.mockRestore());
  return asked;
}

const trade = (code: string, ask_bid: string, trade_volume: number, timestamp = Date.now()): string =>
  JSON.stringify({
    type: "trade",
    code,
    ask_bid,
    trade_volume,
    trade_price: 100,
    timestamp,
    sequential_id: trade_volume,
  });

function book(code: string, stream_type: string, bid_size: number): string {
  const orderbook_units = [0, 1].map((at) => ({ bid_price: 100 - at, bid_size, ask_price: 101 + at, ask_size: 1 }));
  return JSON.stringify({ type: "orderbook", code, stream_type, timestamp: Date.now(), orderbook_units });
}

test("ccxt's books and trades come over one connection, outlast its loss, and replay exactly", async () => {
  let listings = 0;
  const server = createServer((_, response) => {
    if (listings++ === 0) response.writeHead(503).end();
    else response.end(JSON.stringify([{ market: "KRW-BTC" }, { market: "KRW-ETH" }]));
  });
  const sockets = new WebSocketServer({ server }).on("connection", (socket) => {
    const subscribed = new Set<string>();
    socket.on("message", (text) => {
      for (const { type, codes: [code] = [] } of JSON.parse(String(text)).slice(1)) {
        if (subscribed.has(type + code)) continue;
        subscribed.add(type + code);
        socket.send(type === "trade" ? trade(code, "BID", 1000, Date.now() - 3_600_000) : book(code, "SNAPSHOT", 1));
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const place = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const asked = confineTo(place);
  const ccxt = { urls: { api: { public: `http://${place}`, private: `http://${place}`, ws: `ws://${place}` } } };
  const options = liveOptions();
  const [btc, eth, unknown] = ["BTC/KRW", "ETH/KRW", "NONE/KRW"].map(
    (symbol) => new Watched(liveFeed({ feed: { exchange: "upbit", symbol, ccxt } }, options)),
  );
  await unknown.ended;
  expect(unknown.failure).toBe("ccxt: upbit does not have market symbol NONE/KRW");
  await eventually(() => expect([btc.messages.length, eth.messages.length]).toEqual([2, 2]));
  expect([sockets.clients.size, options.errors]).toEqual([1, [expect.stringContaining("503")]]);

  const [socket] = sockets.clients;
  for (const text of [trade("KRW-BTC", "ASK", 3), trade("KRW-BTC", "BID", 1), book("KRW-BTC", "REALTIME", 7)])
    socket.send(text);
  await eventually(() =>
    expect([btc.listener.book.top(2).bids.flat(), btc.listener.book.flow]).toEqual([[100, 7, 99, 7], -2]),
  );
  socket.terminate();
  await eventually(() => expect([btc.statuses.includes("stale"), btc.status]).toEqual([true, "ready"]));
  options.stop();
  await eventually(() => expect(sockets.clients.size).toBe(0));
  const [live, replayed] = await btc.liveAndReplayed();
  expect(replayed).toEqual(live);
  expect([btc.listener.book.flow, eth.listener.book.flow, [...asked]]).toEqual([-2, 0, [place]]);
});

test("an exchange that ccxt lacks is named, and so is the lack of ccxt", async () => {
  const asked = confineTo("");
  const failureOf = async (): Promise<string | undefined> => {
    const feed = new Watched(liveFeed({ feed: { exchange: "nowhere", symbol: "A/B" } }, liveOptions()));
    await feed.ended;
    return feed.failure;
  };
  expect(await failureOf()).toMatch(/^ccxt streams no exchange nowhere, only .*kraken/);
  vi.doMock("ccxt", () => Promise.reject(new Error("not installed")));
  onTestFinished(() => vi.doUnmock("ccxt"));
  expect(await failureOf()).toContain("npm install --ignore-scripts ccxt");
  expect(asked.size).toBe(0);
});
