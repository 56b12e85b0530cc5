import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { type WebSocket, WebSocketServer } from "ws";
import { range } from "../../src/base/lists.ts";
import { liveFeed } from "../../src/market/feeds/open.ts";
import type { BybitVenue } from "../../src/market/feeds/venues.ts";
import { eventually, liveOptions, Watched } from "./live-support.ts";

const book = (topic: string, type: string, u: number, b: string[][], a: string[][] = []): string =>
  JSON.stringify({ topic, type, ts: Date.now(), data: { s: topic.split(".")[2], b, a, u, seq: u }, cts: Date.now() });

/** It keeps to the limits in Bybit's documents, and answers a subscription to a book with a snapshot. */
async function serve(venue: BybitVenue = "linear") {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  const paths: string[] = [];
  const heard: string[] = [];
  const subscribers = new Map<string, WebSocket>();
  const characters: number[] = [];
  server.on("connection", (socket, { url = "" }) => {
    const index = paths.push(url) - 1;
    characters[index] = 0;
    socket.on("message", (text) => {
      const { op, args = [], req_id = "" }: { op: string; args?: string[]; req_id?: string } = JSON.parse(String(text));
      const answer = (success: boolean, ret_msg = ""): void =>
        socket.send(JSON.stringify({ success, ret_msg, conn_id: "c", req_id, op }));
      heard.push([op, ...args].join(" "));
      if (op !== "subscribe") return answer(true);
      if (args.length > 10) return answer(false, "args size >10");
      const unknown = args.find((topic) => topic.endsWith("NONE"));
      if (unknown) return answer(false, `error:handler not found,topic:${unknown}`);
      characters[index] += JSON.stringify(args).length;
      answer(true);
      for (const topic of args.toReversed()) {
        subscribers.set(topic, socket);
        if (topic.startsWith("orderbook")) socket.send(book(topic, "snapshot", 10, [["100", "1"]], [["101", "1"]]));
      }
    });
  });
  await once(server, "listening");
  onTestFinished(() => server.close());
  const options = liveOptions();
  const streamUrl = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const watch = (symbol: string, depth?: number): Watched =>
    new Watched(liveFeed({ feed: { exchange: "bybit", venue, symbol, streamUrl } }, options), depth);
  const send = (text: string): void => subscribers.get(/"topic":"([^"]+)/.exec(text)?.[1] ?? "")?.send(text);
  return { server, paths, heard, characters, options, watch, send };
}

test("deltas, trades, a restart, a gap and a lost connection, each for its symbol alone, replay exactly", async () => {
  const { server, paths, heard, options, watch, send } = await serve();
  const [btc, future, unknown] = ["BTCUSDT", "ETHUSDT-26DEC25", "NONE"].map((symbol) => watch(symbol));
  const TOPIC = "orderbook.50.BTCUSDT";
  const bids = () => btc.listener.book.bids.levels;
  await eventually(() => expect([btc.status, future.status]).toEqual(["ready", "ready"]));
  await unknown.ended;
  expect(unknown.failure).toMatch(/^Bybit refuses the symbol NONE: error:handler not found/);

  send(book(TOPIC, "delta", 11, [["99", "2"]]));
  const data = [{ T: Date.now(), s: "BTCUSDT", S: "Sell", v: "3", p: "100", BT: false }];
  send(JSON.stringify({ ts: Date.now(), type: "snapshot", data, topic: "publicTrade.BTCUSDT" }));
  await eventually(() => expect([bids().flat(), btc.listener.book.flow]).toEqual([[100, 1, 99, 2], -3]));
  send(book(TOPIC, "delta", 1, [["98", "5"]], [["101", "1"]]));
  await eventually(() => expect(bids()).toEqual([[98, 5]]));
  expect(heard).toHaveLength(3);

  send(book(TOPIC, "delta", 3, []));
  await eventually(() => expect(btc.statuses).toEqual(["warming", "ready", "gap", "ready"]));
  expect(heard.slice(3)).toEqual([`unsubscribe ${TOPIC}`, `subscribe ${TOPIC}`]);
  expect([future.statuses, paths]).toEqual([["warming", "ready"], ["/v5/public/linear"]]);

  for (const socket of server.clients) socket.terminate();
  await eventually(() => expect(future.statuses.slice(2)).toEqual(["stale", "gap", "ready"]));
  expect([heard.slice(5).join().includes("NONE"), options.errors]).toEqual([false, []]);
  const [live, replayed] = await btc.liveAndReplayed();
  expect(replayed).toEqual(live);
});

test("the topic is the shallowest that has the levels, and follows a release that reads more", async () => {
  const { heard, watch, send } = await serve("inverse");
  const [shallow, growing, deep] = [watch("BTCUSD"), watch("BTCUSD"), watch("ETHUSD", 201)];
  await eventually(() => expect([shallow.status, growing.status, deep.status]).toEqual(["ready", "ready", "ready"]));
  expect(heard.map((request) => request.split(" ")[1])).toEqual(["orderbook.50.BTCUSD", "orderbook.1000.ETHUSD"]);
  growing.listener.market.depth = 60;
  send(book("orderbook.50.BTCUSD", "delta", 11, []));
  await eventually(() => expect(heard.at(-1)).toBe("subscribe orderbook.200.BTCUSD"));
  send(book("orderbook.200.BTCUSD", "delta", 11, [["100", "7"]]));
  for (const { listener } of [shallow, growing])
    await eventually(() => expect(listener.book.top(1).bids).toEqual([[100, 7]]));
  expect([growing.statuses, shallow.status, deep.listener.market.contractValue]).toEqual([
    ["warming", "ready"],
    "ready",
    1,
  ]);
});

test("400 symbols take two connections, within 21,000 characters each, and each is pinged", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const { server, heard, characters, options, watch } = await serve("spot");
  Object.assign(options, { silenceMs: 1e9 });
  const feeds = range(400).map((index) => watch(`COIN${index}USDT`));
  await eventually(() => expect(feeds.every(({ status }) => status === "ready")).toBe(true));
  expect([server.clients.size, Math.max(...characters) <= 21_000]).toEqual([2, true]);
  vi.advanceTimersByTime(20_000);
  await eventually(() => expect(heard.filter((request) => request === "ping").length).toBeGreaterThanOrEqual(2));
});
