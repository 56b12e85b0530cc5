import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadPipeline, recordedFeed } from "../../src/market/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { messagesOf, ticksOf } from "./support.ts";

/** A day on which the book stays at 19.99 and 20.01. */
function day(date: string, ...messages: string[]): string {
  const path = (part: string): string => join(folder, `X_${date}_34200000_57600000_${part}_1.csv`);
  const folder = scratchFolder();
  const rows = ["1,1,100,200100,-1", ...messages].map((message, i) => `${34_200 + i}.5,${message}\n`);
  writeFileSync(path("message"), rows.join(""));
  writeFileSync(path("orderbook"), "200100,100,199900,100\n".repeat(rows.length));
  return path("message");
}

test.each([
  ["2014-07-11", [0, -1, -11, -111, -1111]],
  ["2014-07-14", [0, 1, -9, -9, 991]],
])("a hidden execution's side is the file's, or its price's once that is masked: %s", async (date, flows) => {
  const hidden = ["5,0,1,200100,1", "5,0,10,199900,1", "5,0,100,200000,1", "5,0,1000,200050,1"];
  expect((await ticksOf(day(date, ...hidden))).map(({ flow }) => flow)).toEqual(flows);
});

test("only the first row is a snapshot, and each trade has its price", async () => {
  expect(await messagesOf(recordedFeed([day("2019-06-03", "5,0,7,200050,1", "6,0,9,200000,1")]))).toEqual([
    "resume, clear, bid 19.99x100, ask 20.01x100, truncate",
    "buy 20.005x7, confirm",
    "trade 20x9, confirm",
  ]);
});

test("a halt ends with its day", async () => {
  const statuses: string[] = [];
  const pipeline = (await loadPipeline({ features: ["mid"], staleAfter: "100h" })).create();
  const feed = recordedFeed([day("2019-06-03", "7,0,0,-1,-1"), day("2019-06-04")]);
  await pipeline.run(feed, ({ status }) => statuses.push(status));
  expect(statuses).toEqual(["ready", "stale", "ready"]);
});
