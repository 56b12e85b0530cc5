// Gradients and AdamW against PyTorch, on the zoo's own modules. With PRETICK_WHOLE_ZOO=1: every network, in native code.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { createTrainer, type Trainer } from "../../src/train/index.ts";
import { ROOT } from "../support/scratch.ts";
import { describeShared, loadZoo, SHARED, zooNetworks } from "../support/shared.ts";
import { describeWith, execute } from "../support/tools.ts";

const PYTHON = process.env.PRETICK_PYTHON ?? "python3";
const WHOLE_ZOO = process.env.PRETICK_WHOLE_ZOO === "1";
/** Larger copies of others. */
const LEFT_OUT = ["mlp_295k", "lstm_m", "encoder_512", "tft_128"];
/** These are also followed through five steps of AdamW. The others take WebAssembly, which is quicker to build. */
const NATIVE = ["dqn", "lstm_s"];
const TIMEOUT = 600_000;

describeShared("the zoo", () =>
  describeWith(
    [`${PYTHON} -c "import importlib.util as u; assert u.find_spec('torch') and u.find_spec('onnx')"`],
    "in PyTorch",
    () => {
      const names = zooNetworks().filter((name) => WHOLE_ZOO || !LEFT_OUT.includes(name));
      let folder = "";
      beforeAll(() => {
        folder = mkdtempSync(join(tmpdir(), "pretick-autograd-"));
        execute(ROOT, PYTHON, "-B", "test/train/autograd.py", join(SHARED, "zoo/models"), folder, ...names);
      }, TIMEOUT);
      afterAll(() => rmSync(folder, { recursive: true, force: true }));

      const bytes = (file: string) => new Uint8Array(readFileSync(join(folder, file))).buffer;
      const floats = (file: string) => new Float32Array(bytes(file));
      const facts = (name: string) => JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));

      /** Pairs of our index and PyTorch's, for each tensor that both have. */
      function counterparts(name: string, trainer: Trainer) {
        const places = new Int32Array(bytes(`${name}.places`));
        let end = 0;
        return Object.entries<number>(facts(name).tensors).map(([tensor, size]) => {
          const own = places.subarray(end, end + size);
          end += size;
          const ours = trainer.tensors.find((candidate) => candidate.name === tensor);
          expect(ours, `${tensor} trains in PyTorch`).toBeDefined();
          return { tensor, pairs: range(size).flatMap((i) => (own[i] < 0 ? [] : [[(ours?.offset ?? 0) + i, own[i]]])) };
        });
      }

      const norm = (pairs: number[][], value: (pair: number[]) => number) =>
        Math.sqrt(pairs.reduce((sum, pair) => sum + value(pair) ** 2, 0));

      it.each(names)("%s has the same loss and gradients", { timeout: TIMEOUT }, async (name) => {
        const { path, window, state, runs } = loadZoo(name);
        const { kind, loss } = facts(name);
        const trainer = await createTrainer(path, {
          ...(Object.keys(state).length > 0 ? { state, unroll: 16 } : { window }),
          output: Object.keys(runs[0].outputs)[0],
          loss: kind,
          quantiles: range(9).map((i) => (i + 1) / 10),
          batch: 2,
          backend: WHOLE_ZOO || NATIVE.includes(name) ? "native" : "wasm",
        });
        const rows = { features: floats(`${name}.features`), targets: floats(`${name}.targets`) };
        const start = trainer.getParameters();
        expect(trainer.evaluate(rows).loss / loss).toBeCloseTo(1, 4);
        expect(trainer.fit(rows, { steps: 1 }).loss / loss).toBeCloseTo(1, 4);

        const [ours, theirs] = [trainer.getGradient(), floats(`${name}.gradient`)];
        const tensors = counterparts(name, trainer);
        const all = tensors.flatMap(({ pairs }) => pairs);
        const whole = norm(all, ([, k]) => theirs[k]);
        expect(all.length / ours.length).toBeGreaterThan(0.98);
        // Some gradients, such as that of a key's bias, are zero but for rounding.
        for (const { tensor, pairs } of tensors)
          expect(
            norm(pairs, ([i, k]) => ours[i] - theirs[k]),
            tensor,
          ).toBeLessThan(1e-4 * norm(pairs, ([, k]) => theirs[k]) + 1e-7 * whole);
        if (WHOLE_ZOO) console.log(name, "relative error", norm(all, ([i, k]) => ours[i] - theirs[k]) / whole);

        if (NATIVE.includes(name)) {
          trainer.setParameters(start);
          trainer.fit(rows, { steps: 5, learningRate: 0.003, weightDecay: 0.1, clip: 0.5, proximal: 2 });
          const [after, expected] = [trainer.getParameters(), floats(`${name}.trained`)];
          // Adam divides by a gradient's size, so where that is mere rounding, so is the direction of a whole step.
          const clear = all.filter(([, k]) => Math.abs(theirs[k]) > 1e-6 || theirs[k] === 0);
          expect(clear.length / all.length).toBeGreaterThan(0.99);
          expect(norm(clear, ([i, k]) => after[i] - expected[k])).toBeLessThan(
            1e-4 * norm(clear, ([i, k]) => start[i] - expected[k]),
          );
        }
        trainer.dispose();
      });
    },
  ),
);
