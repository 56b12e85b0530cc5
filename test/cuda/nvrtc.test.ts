import { expect, test } from "vitest";
import { GPU, WARPS_PER_BLOCK } from "../../src/base/machine.ts";
import { readModel } from "../../src/compiler/build.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { assemble } from "../../src/compiler/translate.ts";
import { compileCuda, findNvrtc } from "../../src/targets/cuda/nvrtc.ts";
import { printCuda } from "../../src/targets/cuda/print.ts";
import { describeShared, loadZoo, zooNetworks } from "../support/shared.ts";
import { describeWith } from "../support/tools.ts";
import { optionsFor } from "./options.ts";
import { NEEDS_NVRTC } from "./stand-in.ts";

const numbersIn = (log: string, pattern: RegExp) => [...log.matchAll(pattern)].map(([, number]) => Number(number));

describeShared("the zoo", () => {
  describeWith(NEEDS_NVRTC, "in NVIDIA's compiler", () => {
    test.each([...zooNetworks(), "gbt"])("%s fits an Orin and an H100", async (name) => {
      const zoo = loadZoo(name);
      const options = optionsFor(name, zoo);
      const { graph } = await readModel(openModelFile(zoo.path), options);
      const { source } = printCuda(assemble(graph, { ...options, machine: GPU }).program);
      for (const architecture of [87, 90]) {
        const { cubin, ptx, log } = await compileCuda(findNvrtc(false), source, architecture);
        const [registers] = numbersIn(log, /Used (\d+) registers/g);
        const spills = numbersIn(log, /Function properties for \w*step\d.*\n.* (\d+) bytes spill stores/g);
        expect(registers * 32 * WARPS_PER_BLOCK).toBeLessThanOrEqual(1 << 16);
        expect(spills.length).toBeGreaterThan(0);
        expect(Math.max(...spills)).toBe(0);
        // A routine may save a word or two around its calls.
        expect(Math.max(...numbersIn(log, /(\d+) bytes spill/g))).toBeLessThanOrEqual(16);
        expect(numbersIn(log, /(\d+) bytes smem/g)[0]).toBeLessThan(4096);
        expect(log).not.toMatch(/warning/);
        // Such a load could miss what another block wrote before a barrier.
        expect(ptx.toString()).not.toMatch(/ld\.global\.nc/);
        // A C library renames these in its sources.
        expect(Buffer.concat([cubin, ptx]).toString("latin1")).not.toMatch(/pretick_|kernel\d/);
      }
    });
  });
});
