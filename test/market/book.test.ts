import { expect, test } from "vitest";
import { LevelBook, LevelsWriter } from "../../src/market/book/levels.ts";
import { type OrderMessage, Orders } from "../../src/market/book/orders.ts";
import { forSeeds } from "../support/random.ts";
import { Listener } from "./support.ts";

const sorted = (levels: Map<number, number>, sign: number): number[][] =>
  [...levels].filter(([, size]) => size > 0).sort(([a], [b]) => sign * (b - a));

test("lists of the best levels become events that give the same levels, known as far as each list goes", () =>
  forSeeds(20, (random) => {
    const listener = new Listener();
    const writer = new LevelsWriter(listener.market.book);
    const list = new LevelBook();
    const maps = [new Map<number, number>(), new Map<number, number>()];
    for (let i = 0; i < 200; i++) {
      for (const [side, levels] of [list.bids, list.asks].entries()) {
        const [price, size] = [random.int(-2, 6) + 0.25, random.int(-3, 3)];
        levels.add(price, size);
        maps[side].set(price, Math.max(0, (maps[side].get(price) ?? 0) + size));
        if (random.int(0, 9) === 0) levels.truncated = !levels.truncated;
      }
      list.broken = random.int(0, 19) === 0;
      writer.write(list);
      listener.endMessage();
      const { book } = listener;
      expect(book.top(20)).toEqual({ bids: sorted(maps[0], 1), asks: sorted(maps[1], -1) });
      expect([book.bids.knownFrom, book.asks.knownFrom, book.broken]).toEqual([
        list.bids.edge,
        list.asks.edge,
        list.broken,
      ]);
    }
  }));

test("a book by order equals the sums of its orders", () =>
  forSeeds(3, (random) => {
    const listener = new Listener();
    const orders = new Orders(listener.market.book);
    const resting = new Map<number, OrderMessage>();
    const ids = random.pick([50, 40_000]);
    let wrongAnswers = 0;
    for (let i = 0; i < 80_000; i++) {
      const id = random.int(0, ids);
      const terms = { isBid: random.chance(), price: random.int(1, 60), size: random.int(1, 3) };
      const order = { idLow: -(id >> 1), idHigh: id & 1, ...terms };
      if (random.chance()) {
        orders.put(order);
        resting.set(id, order);
        continue;
      }
      const before = resting.get(id);
      const possible = before !== undefined && before.size >= order.size;
      if (orders.reduce(order) !== possible) wrongAnswers++;
      if (possible) resting.set(id, { ...before, size: before.size - order.size });
    }
    const [bids, asks] = [new Map<number, number>(), new Map<number, number>()];
    for (const { isBid, price, size } of resting.values()) {
      const side = isBid ? bids : asks;
      side.set(price, (side.get(price) ?? 0) + size);
    }
    expect(wrongAnswers).toBe(0);
    listener.endMessage();
    expect(listener.book.top(100)).toEqual({ bids: sorted(bids, 1), asks: sorted(asks, -1) });
  }));
