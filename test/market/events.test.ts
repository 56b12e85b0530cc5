import { expect, test } from "vitest";
import type { Feed } from "../../src/market/market.ts";
import { forSeeds } from "../support/random.ts";
import { Listener, messagesOf } from "./support.ts";

test("a time keeps every nanosecond, before 1970 too", () =>
  forSeeds(300, (random) => {
    const seconds = random.pick([random.int(-2e9, 0), random.int(0, 2e9), 9e9 - random.int(0, 1e9)]);
    const carry = Number(BigInt.asUintN(32, BigInt(seconds) * -1_000_000_000n)) % 999_999_999;
    const nanos = random.pick([0, 999_999_999, random.int(0, 999_999_999), carry, Math.max(0, carry - 1)]);
    const listener = new Listener();
    listener.market.advance({ seconds, nanos });
    listener.endMessage();
    expect(listener.message[0].time).toBe(BigInt(seconds) * 1_000_000_000n + BigInt(nanos));
  }));

test("time never falls, and what is written before the first time gets that one", () => {
  const listener = new Listener();
  listener.market.suspended = true;
  listener.market.advance({ seconds: 5, nanos: 7 });
  listener.market.advance({ seconds: 5, nanos: 3 });
  listener.market.trade(1);
  listener.endMessage();
  expect(listener.message.map(({ time }) => time)).toEqual([5_000_000_007n, 5_000_000_007n]);
  expect(() => listener.market.advance({ seconds: 3, nanos: 7 })).toThrow("the time goes back by 2 s");
  expect(() => listener.market.advance(Date.now() as never)).toThrow("a time must be { seconds, nanos }");
});

test.each([0, 1, 7, 8, 9, 16])("only the last of %i events ends the message, wherever the buffer fills", (count) => {
  const listener = new Listener(1, [], ["eth", "btc"]);
  const btc = listener.market.instrument("btc");
  btc.advance({ seconds: 1, nanos: 0 });
  for (let i = 0; i < count; i++) btc.trade(1);
  listener.endMessage();
  expect(listener.message.map(({ ends, instrument }) => [ends, instrument])).toEqual([
    ...Array(Math.max(0, count - 1)).fill([false, 1]),
    [true, 1],
  ]);
});

test("what a feed of one's own does becomes the documented events", async () => {
  const feed: Feed = async (market, onTick) => {
    const steps = [
      () =>
        market.setBook(
          [9, 8].map((price) => [price, 1]),
          new Map([[11, 2]]),
        ),
      () => market.book.bids.set(9, 0),
      () => market.confirmBook(),
      () => [market.book.asks.add(11, -1), market.confirmBook()],
      () => [market.trade(-2), market.trade(3, 11), market.trade(0, 10)],
      () => Object.assign(market.book, { broken: true }),
      () => Object.assign(market, { suspended: true }),
      () => Object.assign(market, { suspended: true }),
      () => [market.setLag(2.5e7), market.setLag(2.9e7)],
    ];
    for (const [seconds, step] of steps.entries()) {
      market.advance({ seconds, nanos: 0 });
      step();
      onTick();
    }
  };
  expect(await messagesOf(feed)).toEqual([
    "clear, bid 8x1, bid 9x1, ask 11x2, truncate",
    "bid 9x0",
    "confirm",
    "askChange 11x-1",
    "sell NaNx2, buy 11x3, trade 10x0",
    "gap",
    "halt",
    "time",
    "lag 20000000x0",
  ]);
});
