import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { recordedFeed } from "../../src/market/index.ts";
import { PRETICK_PYTHON } from "../ship/python.ts";
import { scratchFile } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { Listener, ticksOf } from "./support.ts";

const WRITE_ARRAYS = `
import numpy as np
T = 1706693400_000_000_000
EXCH, LOCAL, BUY, SELL = 1 << 31, 1 << 30, 1 << 29, 1 << 28
names = "ev exch_ts local_ts px qty order_id ival fval".split()
dtype = np.dtype(list(zip(names, "u8 i8 i8 f8 f8 u8 i8 f8".split())), align=True)
def events(*rows, start=T):
    return np.array([(ev if ev & (EXCH | LOCAL) else ev | EXCH | LOCAL, start, start + at, px, qty, *(order or [0]), 0, 0)
                     for ev, at, px, qty, *order in rows], dtype)
day = events(
    (4 | BUY, 1, 9, 1), (4 | BUY, 1, 8, 2), (4 | BUY, 1, 5, 2), (4 | SELL, 1, 11, 3), (4 | SELL, 1, 12, 4),
    (1 | BUY | EXCH, 3, 10, 5), (2 | SELL, 2, 9, 0.5), (1 | BUY | LOCAL, 3, 10, 5), (101, 3, np.nan, 0),
    (1 | BUY, 4, 11, 1),
    (3 | BUY, 5, 7, 0), (4 | BUY, 5, 7, 6))
np.save("day.npy", day)
np.savez("day.npz", data=day)
np.savez_compressed("packed.npz", data=day)
ev = day["ev"].astype("i8")
old = np.c_[ev & 255, day["exch_ts"] // 1000, np.where(ev & LOCAL, T // 1000 + day["local_ts"] - T, -1),
            np.where(ev & BUY, 1, -1), day["px"], day["qty"]]
np.savez("old.npz", data=old)
np.save("old.npy", np.asfortranarray(old))
np.savez("eod.npz", data=events((4 | BUY, 0, 3 * 0.1, 1), (4 | BUY, 0, 0.2, 2), (4 | SELL, 0, 0.4, 3), start=0))
np.savez("next.npz", data=events((1 | BUY, 1, 0.3, 0), (5 | SELL, 2, 0.5, 1)))
np.savez("orders.npz", data=events(
    (3, 1, np.nan, 0), (10 | BUY, 1, 9, 1, 2**63 + 1), (10 | BUY, 1, 9, 2, 1), (10 | SELL, 1, 11, 3, 2),
    (12 | BUY, 2, 10, 4, 1), (13 | SELL, 2, 11, 1, 2), (11 | BUY, 3, 9, 1, 2**63 + 1), (11 | BUY, 4, 9, 1, 77)))
np.savez_compressed("long.npz", data=events(*[(1 | BUY, i + 1, 9, i + 1) for i in range(3000)]))
ticks = [("2024-01-31T09:30:00.25", "A", b"x", 9, 11), ("2024-01-31T09:31", "B", b"x", 1, 2)]
fields = [("time", "M8[ms]"), ("symbol", "U3"), ("venue", "S1"), ("bid", ">f8"), ("ask", "i4")]
np.save("ticks.npy", np.array(ticks, np.dtype(fields, align=True)))
np.save("objects.npy", np.array([(1, "A")], [("time", "i8"), ("symbol", "O")]))
`;

describeWith([`${PRETICK_PYTHON} -c "import numpy"`], "arrays that NumPy wrote", () => {
  let folder = "";
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), "pretick-test-"));
    execute(folder, PRETICK_PYTHON, "-c", WRITE_ARRAYS);
  });
  afterAll(() => rmSync(folder, { recursive: true, force: true }));

  const booksOf = (...names: string[]) =>
    new Listener(2).play(recordedFeed(names.map((name) => join(folder, name))), ({ book }) => {
      const levels = Object.values(book.top(2)).flat();
      return book.broken ? "gap" : `${levels.map((level) => level.join("x")).join(" ")}, flow ${book.flow}`;
    });

  test.each([
    ["day.npy", 1n],
    ["day.npz", 1n],
    ["packed.npz", 1n],
    ["old.npz", 1000n],
    ["old.npy", 1000n],
  ])("%s plays what the local side sees, when it does", async (name, unit) => {
    expect(await booksOf(name)).toEqual([
      "9x1 8x2 11x3 12x4, flow 0",
      "9x1 8x2 11x3 12x4, flow -0.5",
      "10x5 9x1 11x3 12x4, flow -0.5",
      "11x1 10x5 12x4, flow -0.5",
      "7x6 5x2 12x4, flow -0.5",
    ]);
    const times = (await ticksOf(join(folder, name))).map(({ time }) => time - 1706693400_000_000_000n);
    expect(times).toEqual([1n, 2n, 3n, 4n, 5n].map((count) => count * unit));
  });

  test("the snapshot of one day's end starts the next", async () =>
    expect(await booksOf("eod.npz", "next.npz")).toEqual(["0.2x2 0.4x3, flow 0", "0.2x2 0.5x1, flow 0"]));

  test("orders are summed, and cancelling an unknown one is a gap", async () =>
    expect(await booksOf("orders.npz")).toEqual([
      "9x3 11x3, flow 0",
      "10x4 9x1 11x3, flow 0",
      "10x4 11x3, flow 0",
      "gap",
    ]));

  test("records may straddle the blocks that are read", async () => {
    const sizes = (await ticksOf(join(folder, "long.npz"))).map(({ bids }) => bids[0][1]);
    expect(sizes).toEqual(Array.from({ length: 3000 }, (_, i) => i + 1));
  });

  test("any structured array is a table", async () =>
    expect(await ticksOf(join(folder, "ticks.npy"), { symbol: "A", exchange: "x" })).toMatchObject([
      { time: 1706693400_250_000_000n, bids: [[9, Infinity]], asks: [[11, Infinity]] },
    ]));

  test("a field of Python's objects is refused by name", () =>
    expect(booksOf("objects.npy")).rejects.toThrow('its field "symbol" has type |O'));

  test.each(["day.npy", "packed.npz"])("%s is refused if it is cut short", (name) =>
    expect(ticksOf(scratchFile(name, readFileSync(join(folder, name)).subarray(0, -30)))).rejects.toThrow("cut short"),
  );
});
