import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { EVENT_BYTES } from "../../src/market/events.ts";
import { decode, type Feed, loadPipeline, type PipelinePlan } from "../../src/market/index.ts";
import { json } from "../support/command.ts";
import { example } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { suiteFolder } from "./folder.ts";
import { oneFeed, parseRows, type Row, rowsOf, twoFeeds, writeLeadLag } from "./pipelines.ts";
import { hasNumpy, runPython } from "./python.ts";

const TOOLS = ["make --version", "c++ --version", "rustc --version", hasNumpy()];
const STRICT = ["-Wall", "-Wextra", "-Werror"];
const ARCHIVE = "libalpha_pipeline.a";

function testLanguages(writeFile: (folder: string) => string, feed: () => Feed): void {
  const folder = suiteFolder();
  const inFolder = (name: string): string => join(folder, name);
  let plan: PipelinePlan;
  let events: Uint8Array;
  let expected: Row[];

  beforeAll(async () => {
    const file = writeFile(folder);
    await json("build", file, "-o", inFolder("alpha.ptk"));
    await json("build", file, "--emit", "c", "--name", "alpha", "-o", folder);
    execute(folder, "make", "-f", "alpha.mk");
    execute(folder, "c++", "-std=c++17", ...STRICT, "-I.", example("engine.cpp"), ARCHIVE, "-o", "cpp");
    execute(folder, "rustc", "--edition", "2021", "-Dwarnings", example("engine.rs"), "-L", ".", "-o", "rust");
    plan = await loadPipeline(file);
    events = await decode(plan, feed());
    writeFileSync(inFolder("events"), events);
    expected = rowsOf(plan.create().process(events));
    expect(expected.filter(([, status]) => status === "ready").length).toBeGreaterThan(400);
  }, 180_000);

  const native = (program: string, args: readonly string[], input?: string): Row[] =>
    parseRows(execFileSync(inFolder(program), args, { cwd: folder, input, encoding: "utf8", maxBuffer: 1 << 26 }));
  const python = (mode: string, args: readonly string[]): Row[] =>
    parseRows(runPython(folder, [join(import.meta.dirname, "engine.py"), "alpha.ptk", mode, ...args]));
  const engines = {
    "C++": (...args: string[]) => native("cpp", args),
    "Python, in bulk,": (...args: string[]) => python("bulk", args),
    Rust: (...args: string[]) => native("rust", args),
    "Python, by message,": (...args: string[]) => python("messages", args),
  };

  test.each(Object.entries(engines))("%s gets Node's bits", (_, play) => expect(play("events")).toEqual(expected));

  test("its bundle does so in Node, and Python has the same labels", async () => {
    const table = (await loadPipeline(inFolder("alpha.ptk"))).create().process(events);
    expect(rowsOf(table)).toEqual(expected);
    python("bulk", ["events"]);
    const labels = table.labels.flatMap((column) => [...column]);
    expect(labels.filter(Number.isFinite).length).toBeGreaterThan(400);
    expect([...new Float64Array(new Uint8Array(readFileSync(inFolder("labels"))).buffer)]).toEqual(labels);
  });

  test("each goes on from the snapshot of the one before, wherever the events are cut", () => {
    // The cuts lie after the warm-up, so that every window is full.
    const count = events.length / EVENT_BYTES;
    const cuts = [0, ...range(5).map((i) => Math.floor(count * (0.87 + 0.02 * i))), count];
    const piece = (i: number): Uint8Array => events.subarray(cuts[i] * EVENT_BYTES, cuts[i + 1] * EVENT_BYTES);
    const first = plan.create();
    const rows = rowsOf(first.process(piece(0)));
    writeFileSync(inFolder("state"), first.snapshot());
    for (const [i, play] of Object.values(engines).entries()) {
      writeFileSync(inFolder("piece"), piece(i + 1));
      rows.push(...play("piece", "state"));
    }
    const last = plan.create();
    last.restore(readFileSync(inFolder("state")));
    expect([...rows, ...rowsOf(last.process(piece(5)))]).toEqual(expected);
  });

  test.each(["cpp", "rust"])("the %s engine's own best levels give what setBook does", async (program) => {
    const quotes = range(300).map((i) => [50 * i, 100 + Math.sin(i), 1 + (i % 7), 101.5 + Math.cos(i) / 4, 2]);
    const own: Feed = async (market, onTick) => {
      for (const [millis, bid, bidSize, ask, askSize] of quotes) {
        market.advance({ seconds: 1 + Math.floor(millis / 1000), nanos: (millis % 1000) * 1e6 });
        market.setBook([[bid, bidSize]], [[ask, askSize]]);
        onTick();
      }
    };
    const lines = quotes.map(([millis, ...levels]) => `${1e9 + millis * 1e6} ${levels.join(" ")}\n`);
    const rows = native(program, [], lines.join(""));
    expect(rows.length).toBeGreaterThanOrEqual(quotes.length);
    expect(rows).toEqual(rowsOf(plan.create().process(await decode(plan, own))));
  });

  test("C allocates nothing after the start, and a burst ends in the same answer", () => {
    execute(
      folder,
      "cc",
      ...STRICT,
      "-I.",
      join(import.meta.dirname, "no-allocation.c"),
      ARCHIVE,
      "-lm",
      "-o",
      "count",
    );
    const [atStart, afterStart, ready, lastScore] = JSON.parse(execute(folder, "./count"));
    const firstHalf = events.subarray(0, Math.floor(events.length / EVENT_BYTES / 2) * EVENT_BYTES);
    expect({ atStart, afterStart, ready, lastScore }).toEqual({
      atStart: 2,
      afterStart: 0,
      ready: rowsOf(plan.create().process(firstHalf)).filter(([, status]) => status === "ready").length,
      lastScore: expected.at(-1)?.[2],
    });
  });
}

describeWith(TOOLS, "the example pipeline", () => testLanguages(() => example("binance/pipeline.json"), oneFeed));
describeWith(TOOLS, "two instruments and a window", () => testLanguages(writeLeadLag, twoFeeds));
