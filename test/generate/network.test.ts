import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import type { InstructionSet } from "../../src/base/machine.ts";
import { Safetensors } from "../../src/formats/safetensors.ts";
import { WeightFiles } from "../../src/generate/model/checkpoint.ts";
import { loadNetworks } from "../../src/generate/network/load.ts";
import type { NetworkPrecision } from "../../src/generate/network/plan.ts";
import { assembleNetworks } from "../../src/generate/network/translate.ts";
import { allRoutines, allSteps } from "../../src/kernels/ir.ts";
import { hostInstructionSets, targetMachine } from "../../src/runtime/host.ts";
import { forSeeds } from "../support/random.ts";
import { answersOf, tiny } from "./tiny.ts";

const [best, ...others] = hostInstructionSets();
const middling = others.at(-2) ?? best;

async function load(name: string, precision: NetworkPrecision, instructionSet: InstructionSet, threads: number) {
  const checkpoint = new WeightFiles(tiny(name), name);
  const { architecture } = checkpoint;
  const plan = { architecture, precision, context: architecture.positions, rowCounts: [1, 6, 32] };
  const { networks, unload } = await loadNetworks([{ checkpoint, plan }], { threads, instructionSet });
  onTestFinished(unload);
  return networks[0];
}

const mean = (values: Float32Array) => values.reduce((sum, value) => sum + value) / values.length;
const size = (values: Float32Array) => Math.hypot(...values);
const centred = (values: Float32Array) => {
  const middle = mean(values);
  return values.map((value) => value - middle);
};

describe("a network", () => {
  // The last number bounds the error of the logits, as a share of their spread.
  it.each<[string, NetworkPrecision, InstructionSet, number, number]>([
    ["gpt2", "float32", best, 2, 1e-5],
    ["gpt2", "bfloat16", middling, 1, 0.02],
    ["gpt2", "int8", middling, 2, 0.04],
    ["gpt2", "int4", "baseline", 1, 0.4],
    ["draft", "float32", "baseline", 1, 1e-5],
    ["llama", "float32", middling, 1, 2e-5],
    ["llama", "bfloat16", best, 3, 2e-5],
    ["llama", "int8", best, 2, 0.1],
  ])(
    "%s in %s on %s agrees with transformers, and with itself in any batch",
    async (name, precision, set, threads, bound) => {
      const network = await load(name, precision, set, threads);
      const { tokens, rows } = answersOf(name);
      const alone = range(tokens.length).map((i) => network.score(tokens.slice(0, i + 1), 1)[0].logits.slice());

      const file = new Safetensors([join(tiny(name), "logits.safetensors")]);
      onTestFinished(() => file.close());
      const level = precision.startsWith("int") ? centred : (logits: Float32Array) => logits;
      for (const [i, row] of rows.entries()) {
        const expected = level(file.read("logits", new Float32Array(300), 300 * i));
        expect(size(level(alone[row]).map((logit, k) => logit - expected[k])) / size(centred(expected))).toBeLessThan(
          bound,
        );
      }

      await forSeeds(25, (random) => {
        const length = random.int(1, tokens.length);
        const count = random.int(1, Math.min(6, length));
        // A wrong turn leaves keys and values in the cache that must be rolled back.
        const detour = range(random.int(1, 9)).map(() => random.int(0, 299));
        network.score([...tokens.slice(0, random.int(0, length)), ...detour], 1);
        if (random.chance(0.3)) network.forget();
        const together = network.score(tokens.slice(0, length), count).map(({ logits }) => logits);
        expect(together).toEqual(alone.slice(length - count, length));
      });
    },
  );

  it("has one copy of the weights for all numbers of rows, and shares large products among threads", () => {
    const small = new WeightFiles(tiny("gpt2"), "gpt2").architecture;
    const architecture = {
      ...small,
      layers: 12,
      width: 768,
      inner: 3072,
      heads: 12,
      keyHeads: 12,
      headWidth: 64,
      vocabulary: 50257,
    };
    const plan = { architecture, precision: "int4", context: 1024, rowCounts: [1, 8, 32] } as const;
    const { program, layouts } = assembleNetworks([plan], targetMachine("avx2"), 2);
    const bitsPerWeight = (8 * layouts[0].weightBytes) / (12 * 12 * 768 ** 2 + 50257 * 768);
    expect(bitsPerWeight).toBeGreaterThan(4.5);
    expect(bitsPerWeight).toBeLessThan(4.6);
    const steps = allRoutines(program.entries).flatMap((routine) => allSteps(routine.steps));
    expect(steps.filter((step) => step.kind === "repeat").map(({ limit }) => limit !== undefined)).toEqual(
      range(8).map(() => true),
    );
    expect(steps.filter(({ kind }) => kind === "parallel").length).toBe(6);
  });
});
