import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { translate } from "../../src/compiler/translate.ts";
import { compile, load } from "../../src/index.ts";
import { decodeBundle } from "../../src/runtime/bundle.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { compileGraph, graphOf } from "../support/compiled.ts";
import { Random } from "../support/random.ts";
import { example, scratchFile } from "../support/scratch.ts";
import { expectPredictsOneByOne } from "../support/series.ts";
import { runUnderSanitizer } from "../support/standalone.ts";

const floats = (...dims: number[]) => ({ dtype: "float32", dims }) as const;
const signal = (options = {}) => compile(example("signal.onnx"), { window: { ticks: 1 }, ...options });
const ticks = (rows: number) => ({ ticks: new Random(1).floats([rows, 4]).data });

/** The sum over a window of three of `gain · table[index]`. */
const lookups = graphOf([{ dtype: "int32", dims: [3] }, floats()], (ops, index, gain) => {
  const table = ops.broadcast(ops.iota("float32", [10], 0), [3, 10]);
  return ops.mul(ops.reduce("add", ops.gather(table, index), 1), gain);
});
const LOOKUP_OPTIONS = { window: { x0: 0 }, early: ["x1"], predict: true };

describe("predict", () => {
  it.each([{}, { predict: false }, { backend: "wasm" }, { window: undefined }, { window: undefined, backend: "wasm" }])(
    "has the bits of one row at a time, for a series of any length: %j",
    async (options) => {
      const model = await signal(options);
      for (const answers of [1, 2, 31, 191, 192, 193, 700])
        await expectPredictsOneByOne(model, new Random(answers), answers, answers > 500);
    },
  );

  it("has no answer for fewer rows than a window", async () => {
    const model = await signal();
    for (const rows of [0, 1, 15]) expect((await model.predict(ticks(rows))).odds).toHaveLength(0);
  });

  it("goes into a saved bundle, unless it is switched off", async () => {
    for (const predict of [undefined, false]) {
      const [model, path] = [await signal({ predict }), scratchFile("model.ptk", "")];
      await model.save(path);
      expect(decodeBundle(readFileSync(path))[0].manifest.series !== undefined).toBe(predict === undefined);
      expect(await (await load(path)).predict(ticks(500))).toEqual(await model.predict(ticks(500)));
    }
  });

  it("is built from the model as it was given", async () => {
    const [bytes, window] = [readFileSync(example("signal.onnx")), { ticks: 1 }];
    const model = await compile(bytes, { window });
    bytes.fill(0);
    window.ticks = 2;
    await expectPredictsOneByOne(model, new Random(1), 100);
  });

  it("takes an early input once or for each row, and names the row of a failed check", async () => {
    const model = await compileGraph(lookups, LOOKUP_OPTIONS);
    const x0 = range(1000).map((i) => i % 10);
    const sums = range(998).map((i) => x0[i] + x0[i + 1] + x0[i + 2]);
    expect([...(await model.predict({ x0, x1: [2] })).y0]).toEqual(sums.map((sum) => 2 * sum));
    expect([...(await model.predict({ x0, x1: range(1000) })).y0]).toEqual(sums.map((sum, i) => (i + 2) * sum));
    for (const threads of [1, 3])
      for (const [bad, named] of [
        [0, 2],
        [191, 191],
        [600, 600],
        [999, 999],
      ])
        await expect(model.predict({ x0: x0.with(bad, 10).with(999, 10), x1: [2] }, { threads })).rejects.toThrow(
          `at row ${named} (from 0)`,
        );
    await expect(model.predict({ x0, x1: [1, 2] })).rejects.toThrow('"x0" has 1000 rows, but input "x1" has 2');
  });

  it.each([{}, { machine: hostMachine("wasm") }])(
    "carries a state from zeros, and past a rejected row",
    async (options) => {
      const graph = graphOf([floats(), floats()], (ops, x, sum) => ops.add(sum, x));
      const model = await compileGraph(graph, { state: { x1: "y0" }, ...options });
      for (const _ of range(2))
        expect([...(await model.predict({ x0: [1, 2, Number.NaN, 3] })).y0]).toEqual([1, 3, Number.NaN, 6]);
    },
  );

  it("says what is wrong with its rows and options", async () => {
    const model = await signal();
    await expect(model.predict({ ticks: new Float32Array(6) })).rejects.toThrow(
      "6 values are no whole number of such rows",
    );
    await expect(model.predict({ tick: [] })).rejects.toThrow('there is no input "tick" here; predict() takes "ticks"');
    await expect(model.predict({ ticks: [[1], [2], [3], [4]] as never })).rejects.toThrow(
      "takes a flat list of numbers",
    );
    await expect(model.predict(ticks(20), { threads: 0 })).rejects.toThrow("option threads must be");
  });

  it("stops between two calls for a signal, a disposed model or a transferred array", async () => {
    const model = await signal({ predict: true });
    await expect(model.predict(ticks(100), { signal: AbortSignal.abort(new Error("enough")) })).rejects.toThrow(
      "enough",
    );
    const rows = ticks(100);
    const robbed = model.predict(rows);
    structuredClone(rows.ticks, { transfer: [rows.ticks.buffer as ArrayBuffer] });
    await expect(robbed).rejects.toThrow("transferred");
    const late = model.predict(ticks(100));
    model.dispose();
    await expect(late).rejects.toThrow("disposed");
  });

  it.each(["address,undefined", "thread"])("stays within the caller's arrays under -fsanitize=%s", (sanitizers) => {
    const built = translate(lookups, { ...LOOKUP_OPTIONS, machine: hostMachine() });
    const calls = `char *workspace = block(3 * ${built.manifest.series?.threadBytes});
      for (int64_t rows = 3; rows < 700; rows += 97) {
        int32_t *index = (int32_t *)block(4 * rows);
        float gain = 1, *sums = (float *)block(4 * (rows - 2));
        for (int i = 0; i < rows; i++) index[i] = 1;
        int64_t table[] = {rows, 0, rows - 2, 3, (int64_t)workspace, (int64_t)index, 4, (int64_t)&gain, 0, (int64_t)sums};
        if (pretick_predict(weights, (char *)table)) return 1;
        for (int i = 0; i < rows - 2; i++) if (sums[i] != 3) return 1;
        free(index), free(sums);
      }
      free(workspace);`;
    expect(() => runUnderSanitizer(sanitizers, built, calls)).not.toThrow();
  });
});

describe.each(["native", "wasm"])("stream.run on %s", (backend) => {
  it("is a tick for each row, and goes on where the stream stood", async () => {
    const model = await signal({ backend });
    const [whole, single] = [model.createStream(), model.createStream()];
    const rows = ticks(60).ticks;
    const expected = range(60).flatMap((i) => {
      single.tick({ ticks: rows.subarray(4 * i, 4 * i + 4) });
      return [...single.outputs.odds];
    });
    const parts = [
      [0, 7],
      [7, 7],
      [7, 60],
    ].flatMap(([from, to]) => [...whole.run({ ticks: rows.subarray(4 * from, 4 * to) }).odds]);
    expect(parts).toEqual(expected);
    expect(whole.snapshot()).toEqual(single.snapshot());
  });
});
