import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { type VerifyClientCallbackAsync, type WebSocket, WebSocketServer } from "ws";
import { binanceFeed } from "../../src/market/feeds/binance/live.ts";
import { liveFeed } from "../../src/market/feeds/open.ts";
import { type Feed, loadPipeline } from "../../src/market/index.ts";
import { describeShared } from "../support/shared.ts";
import { eventually, statusOf } from "./live-support.ts";
import { binanceLines, bookAfter, type Event, Listener, linesFeed } from "./support.ts";

/** A local stand-in for Binance, and a feed that listens to it. */
async function listen(
  snapshots: () => string | undefined,
  options: {
    venue?: "usdm";
    silenceMs?: number;
    retryMs?: number;
    rowInterval?: number;
    /** The instruments, if there are several. */
    names?: string[];
    /** Takes the place of the reference book. */
    play?: (feed: Feed) => Promise<void>;
    /** For the first request for a snapshot, or the first handshake. */
    retryAfter?: { depth?: string; stream?: string };
    onConnection?: (socket: WebSocket, url: string) => void;
  } = {},
) {
  const requests: string[] = [];
  const askedAt = { depth: [] as number[], stream: [] as number[] };
  const server = createServer((request, response) => {
    const body = snapshots();
    requests.push(request.url ?? "");
    const retryAfter = askedAt.depth.push(Date.now()) === 1 && options.retryAfter?.depth;
    if (retryAfter) response.writeHead(429, { "Retry-After": retryAfter }).end();
    else response.writeHead(body ? 200 : 503).end(body);
  });
  const sockets: WebSocket[] = [];
  const verifyClient: VerifyClientCallbackAsync = (_, answer) => {
    const retryAfter = askedAt.stream.push(Date.now()) === 1 && options.retryAfter?.stream;
    if (retryAfter) answer(false, 429, "", { "Retry-After": retryAfter });
    else answer(true);
  };
  new WebSocketServer({ server, verifyClient }).on("connection", (socket, request) => {
    options.onConnection?.(socket, request.url ?? "");
    sockets.push(socket);
    requests.push(request.url ?? "");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const stop = new AbortController();
  const errors: string[] = [];
  const statuses: string[] = [];
  const listener = new Listener(5, [], options.names);
  const address = { streamUrl: `ws://${host}`, depthUrl: `http://${host}/depth`, venue: options.venue };
  const settings = {
    signal: stop.signal,
    retryMs: options.retryMs ?? 5,
    silenceMs: options.silenceMs,
    onError: ({ message }: Error) => errors.push(message),
  };
  const instruments = options.names?.map((name) => [name, { exchange: "binance", symbol: `${name}USDT`, ...address }]);
  const feed = instruments
    ? liveFeed({ instruments: Object.fromEntries(instruments) }, settings)
    : binanceFeed({ symbol: "BTCUSDT", ...address, ...settings });
  const messages: Event[][] = [];
  listener.market.rowInterval = options.rowInterval;
  const running =
    options.play?.(feed) ??
    listener.play(feed, ({ book, message }) => {
      messages.push(message);
      if (statuses.at(-1) !== statusOf(book)) statuses.push(statusOf(book));
    });
  onTestFinished(async () => {
    stop.abort();
    await Promise.allSettled([running]);
    server.close();
  });
  return { sockets, askedAt, requests, errors, statuses, messages, listener, running };
}

test("a silent connection, and one that sends nonsense, are replaced", async () => {
  const silent = await listen(() => undefined, { silenceMs: 50 });
  await eventually(() => expect(silent.sockets.length).toBeGreaterThan(1));
  expect(silent.errors.join()).toContain("has been silent");

  const { sockets, errors } = await listen(() => undefined);
  await eventually(() => expect(sockets).toHaveLength(1));
  sockets[0].send("<html>");
  await eventually(() => expect(sockets).toHaveLength(2));
  expect(errors).toEqual(["expected a JSON object, but found <html>"]);
});

test("USD-margined futures take trades over a second connection, and the two are replaced together", async () => {
  const { sockets, requests } = await listen(() => undefined, { venue: "usdm" });
  await eventually(() => expect(sockets).toHaveLength(2));
  expect(requests.toSorted()).toEqual([
    "/market/stream?streams=btcusdt@aggTrade",
    "/public/stream?streams=btcusdt@depth@100ms/btcusdt@bookTicker",
  ]);
  sockets[1].close();
  await eventually(() => expect(sockets).toHaveLength(4));
});

const QUOTE = JSON.stringify({ e: "bookTicker", u: 1, s: "BTCUSDT", b: "100", B: "1", a: "101", A: "1" });
const levels = (best: number, step: number) => [0, 1, 2, 3, 4].map((level) => [String(best + step * level), "1"]);
const SNAPSHOT = JSON.stringify({ lastUpdateId: 1, bids: levels(100, -1), asks: levels(101, 1) });

test("one dead connection of two is noticed, and a quiet one that answers is kept", async () => {
  let probes = 0;
  let tradesAlive = true;
  const onConnection = (socket: WebSocket, url: string): void => {
    const isTrades = url.startsWith("/market");
    socket.on("message", () => {
      if (isTrades) probes++;
      if (!isTrades || tradesAlive) socket.send('{"result":["btcusdt@aggTrade"],"id":1}');
    });
  };
  const { sockets, errors, statuses } = await listen(() => SNAPSHOT, { venue: "usdm", silenceMs: 400, onConnection });
  await eventually(() => expect(probes).toBeGreaterThan(2));
  expect([sockets.length, errors, statuses]).toEqual([2, [], ["ready"]]);
  tradesAlive = false;
  await eventually(() => expect(sockets.length).toBeGreaterThan(2));
  expect(errors[0]).toMatch(/\/market\/stream has been silent/);
  expect(statuses[1]).toBe("stale");
});

test("a snapshot's Retry-After outlasts the connection", async () => {
  const onConnection = (socket: WebSocket) => socket.send(QUOTE);
  const { sockets, askedAt, errors } = await listen(() => SNAPSHOT, { retryAfter: { depth: "1" }, onConnection });
  await eventually(() => expect(errors).toEqual([expect.stringContaining("answered 429")]));
  sockets[0].terminate();
  await eventually(() => expect(askedAt.depth).toHaveLength(2));
  expect(askedAt.depth[1] - askedAt.depth[0]).toBeGreaterThan(990);
});

test.each(["seconds", "a date"])("a handshake's Retry-After is obeyed, as %s", async (form) => {
  const until = 1000 * Math.ceil(Date.now() / 1000 + 0.5);
  const stream = form === "seconds" ? "1" : new Date(until).toUTCString();
  const { sockets, askedAt, errors } = await listen(() => undefined, { retryAfter: { stream } });
  await eventually(() => expect(sockets).toHaveLength(1));
  expect(askedAt.stream[1]).toBeGreaterThan((form === "seconds" ? askedAt.stream[0] + 1000 : until) - 10);
  expect(errors).toEqual([expect.stringContaining("answered 429")]);
});

test("after the notice of a shutdown, a new connection takes over with no gap and no trade twice", async () => {
  const trade = (t: number) => JSON.stringify({ e: "trade", s: "BTCUSDT", t, p: "101", q: "1", m: false });
  const { sockets, statuses, errors, listener } = await listen(() => SNAPSHOT, { retryMs: 50 });
  await eventually(() => expect(sockets).toHaveLength(1));
  sockets[0].send(QUOTE);
  await eventually(() => expect(statuses.at(-1)).toBe("ready"));
  const retired = once(sockets[0], "close");
  sockets[0].send('{"stream":"!serverShutdown","data":{"e":"serverShutdown","E":1770123456789}}');
  sockets[0].send(trade(1));
  await retired;
  await eventually(() => expect(sockets).toHaveLength(2));
  const changes = { e: "depthUpdate", s: "BTCUSDT", U: 2, u: 2, b: [["100", "7"]], a: [] };
  for (const message of [trade(1), trade(2), JSON.stringify(changes)]) sockets[1].send(message);
  await eventually(() => expect(listener.book.top(1).bids).toEqual([[100, 7]]));
  expect([listener.book.trades.length, statuses, errors]).toEqual([2, ["warming", "ready"], []]);
});

test("an error in the listener ends the feed", async () => {
  const onSignal = () => {
    throw new Error("mine");
  };
  const pipeline = (await loadPipeline({ features: ["mid"] })).create();
  const play = (feed: Feed) => pipeline.run(feed, onSignal, { coalesce: true });
  const { sockets, running } = await listen(() => undefined, { play });
  const failed = expect(running).rejects.toThrow("mine");
  await eventually(() => expect(sockets).toHaveLength(1));
  sockets[0].close();
  await failed;
});

test("a pipeline whose book runs out of known levels gets another snapshot", async () => {
  const pipeline = (await loadPipeline({ features: ["imbalance(5)"], staleAfter: "1h" })).create();
  const play = (feed: Feed) => pipeline.run(feed, () => {}, { coalesce: true });
  let snapshot = SNAPSHOT;
  const { sockets } = await listen(() => snapshot, { play, onConnection: (socket) => socket.send(QUOTE) });
  await eventually(() => expect(pipeline.status).toBe("ready"));
  snapshot = JSON.stringify({ lastUpdateId: 2, bids: levels(99, -1), asks: levels(101, 1) });
  sockets[0].send(JSON.stringify({ e: "depthUpdate", s: "BTCUSDT", U: 2, u: 2, b: [["100", "0"]], a: [] }));
  await eventually(() => expect([pipeline.status, pipeline.bid]).toEqual(["ready", 99]));
});

test("the first quote after a lost connection has both sides, since a halt ends the last one", async () => {
  const { sockets, messages } = await listen(() => undefined);
  await eventually(() => expect(sockets).toHaveLength(1));
  sockets[0].send(QUOTE);
  sockets[0].close();
  await eventually(() => expect(sockets).toHaveLength(2));
  sockets[1].send(QUOTE.replace('"u":1', '"u":2'));
  await eventually(() => expect(messages).toHaveLength(3));
  expect(messages.slice(1).map((message) => message.map(({ kind }) => kind).join())).toEqual([
    "halt,gap",
    "resume,bidQuote,askQuote",
  ]);
});

test("a quiet feed moves the clock for a pipeline that samples by it", async () => {
  const { messages } = await listen(() => undefined, {
    rowInterval: 2e7,
    onConnection: (socket) => socket.send(QUOTE),
  });
  await eventually(() => expect(messages.length).toBeGreaterThan(3));
  expect(messages.slice(1, 4).map((message) => message.map(({ kind }) => kind).join())).toEqual([
    "time",
    "time",
    "time",
  ]);
});

test("several instruments run side by side, and one that is silent holds none back", async () => {
  const onConnection = (socket: WebSocket, url: string) => url.includes("btcusdt") && socket.send(QUOTE);
  const { listener } = await listen(() => undefined, { names: ["eth", "btc"], onConnection });
  await eventually(() => expect(listener.books.map((book) => book.top(1).bids)).toEqual([[], [[100, 1]]]));
});

describeShared("a local server that replays a recording", () => {
  test.each(["spot_btcusdt_20240808", "usdm_btcusdt_20240808"])(
    "resyncs after a gap and a reconnect: %s",
    async (name) => {
      const lines = binanceLines(name).slice(0, 3000);
      const isDepth = (line: string) => line.includes("depthUpdate");
      let sent = 0;
      let failures = 1;
      let snapshot: string | undefined;
      const { sockets, requests, errors, statuses, listener } = await listen(() =>
        failures-- > 0 ? undefined : snapshot,
      );

      const bookAt = (count: number, only = (_: string) => true) =>
        bookAfter(linesFeed(lines.slice(0, count).filter(only)));
      /** Sends lines up to `end`. The snapshot on offer is 100 lines behind, so buffered messages must be applied. */
      async function playTo(end: number, dropOne = false): Promise<void> {
        const { bids, asks } = (await bookAt(end - 100, (line) => !line.includes("bookTicker"))).top(1000);
        const lastUpdateId = JSON.parse(
          lines
            .slice(0, end - 100)
            .findLast(isDepth)
            ?.slice(20) ?? "",
        ).data.u;
        snapshot = JSON.stringify({ lastUpdateId, bids, asks });
        const batch = lines.slice(sent, end).filter((line) => line.includes('"stream"'));
        if (dropOne) batch.splice(batch.findIndex(isDepth), 1);
        for (const line of batch) sockets.at(-1)?.send(line.slice(20));
        sent = end;
        const expected = (await bookAt(end)).top(20);
        await eventually(() => expect([statuses.at(-1), listener.book.top(20)]).toEqual(["ready", expected]));
      }

      await eventually(() => expect(sockets).toHaveLength(1));
      await playTo(1000);
      await playTo(2000, true);
      sockets[0].terminate();
      await eventually(() => expect(sockets).toHaveLength(2));
      sent += 300;
      await playTo(3000);

      expect(statuses).toEqual(["warming", "ready", "gap", "ready", "stale", "gap", "ready"]);
      expect(errors).toEqual([expect.stringContaining("answered 503")]);
      expect(requests.slice(0, 2)).toEqual([
        "/stream?streams=btcusdt@depth@100ms/btcusdt@bookTicker/btcusdt@trade",
        "/depth?symbol=BTCUSDT&limit=1000",
      ]);
    },
  );
});
