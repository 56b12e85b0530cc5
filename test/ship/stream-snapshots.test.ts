import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { buildModel } from "../../src/compiler/build.ts";
import { saveLibrary } from "../../src/compiler/library.ts";
import { Ops } from "../../src/graph/ops.ts";
import type { Model } from "../../src/index.ts";
import { decodeSnapshot, encodeSnapshot } from "../../src/runtime/snapshot.ts";
import { describeWith, execute } from "../support/tools.ts";
import { suiteFolder } from "./folder.ts";
import { hasNumpy, runPython } from "./python.ts";

const WINDOWS = { window: { long: 0, short: 0 }, early: ["gain", "total"] };
const STATE = { state: { total: "next" }, early: ["gain"] };

/** Has an input of each role, and either a state or windows of two lengths. */
function mixed(windows: boolean) {
  const ops = new Ops();
  const shapes = { long: [windows ? 5 : 1], gain: [], now: [], total: [], short: [windows ? 2 : 1] };
  const inputs = Object.entries(shapes).map(([name, shape]) => ops.input(name, "float32", shape));
  const [long, gain, now, total, short] = inputs;
  const sums = ops.add(ops.reduceAxes("add", long, [0]), ops.reduceAxes("add", short, [0]));
  const outputs = [ops.add(ops.mul(sums, gain), total), ops.add(total, now)];
  return { inputs, outputs, outputNames: ["y", "next"], identity: "mixed" };
}

function testSnapshots(options: typeof WINDOWS | typeof STATE): void {
  const graph = mixed(options === WINDOWS);
  const folder = suiteFolder();
  let model: Model;
  beforeAll(async () => {
    model = await buildModel(graph, options);
    await model.save(join(folder, "mixed.ptk"));
    await saveLibrary(folder, graph, { ...options, name: "mixed" });
    execute(folder, "make", "-f", "mixed.mk");
    execute(folder, "cc", "-I.", join(import.meta.dirname, "resume-stream.c"), "libmixed_model.a", "-o", "resume");
  });

  function inNode(ticks: number, early = true) {
    const stream = model.createStream();
    if (early) stream.set(Object.fromEntries(options.early.map((name, i) => [name, [3 + i]])));
    const answers = range(ticks).map((tick) =>
      stream.tick({ long: [tick], short: [tick * tick], now: [-tick] }) === "ready" ? `${stream.outputs.y[0]}\n` : "",
    );
    return { answers, snapshot: stream.snapshot() };
  }

  describe.each([
    ["C", (args: string[]) => execute(folder, "./resume", ...args)],
    ["Python", (args: string[]) => runPython(folder, [join(import.meta.dirname, "resume_stream.py"), ...args])],
  ])("in %s", (_, run) => {
    function resume(snapshot: Uint8Array, first = 0, last = 0): string {
      writeFileSync(join(folder, "in"), snapshot);
      return run(["in", "out", `${first}`, `${last}`]);
    }
    const written = (): Uint8Array => new Uint8Array(readFileSync(join(folder, "out")));

    test.each([
      [0, 1],
      [3, 8],
      [70, 200],
    ])("goes on from Node's after %i ticks, and has Node's bytes after %i", (first, last) => {
      const whole = inNode(last);
      expect(resume(inNode(first).snapshot, first, last)).toBe(whole.answers.slice(first).join(""));
      expect(written()).toEqual(whole.snapshot);
    });

    test("keeps an early input unset", () => {
      resume(inNode(0, false).snapshot);
      expect(written()).toEqual(inNode(0, false).snapshot);
    });

    test("is refused if it is damaged, newer, another model's or of other shapes", () => {
      const { snapshot } = inNode(9);
      const parts = decodeSnapshot("mixed", snapshot);
      expect(resume(snapshot.subarray(0, -1))).toContain("damaged");
      expect(resume(snapshot.with(4, 2))).toContain("format");
      expect(resume(encodeSnapshot("other", parts))).toContain("another model");
      expect(resume(encodeSnapshot("mixed", parts.with(3, new Uint8Array(8))))).toMatch(/other shapes|does not fit/);
    });
  });
}

for (const [name, options] of Object.entries({ windows: WINDOWS, "a state": STATE }))
  describeWith(["make --version", hasNumpy()], `the snapshot of a stream with ${name}`, () => testSnapshots(options));
