import { expect, it } from "vitest";
import { MODEST_CACHES } from "../../src/base/machine.ts";
import { Ops } from "../../src/graph/ops.ts";
import { Assembler } from "../../src/kernels/assembler.ts";
import { linkMemory, linkWeights } from "../../src/kernels/link.ts";
import { lowerGraph, placementIn } from "../../src/kernels/lower.ts";
import { portSlot, whole } from "../../src/kernels/slots.ts";
import { ENTRIES, type Manifest } from "../../src/runtime/manifest.ts";
import { WasmExecutable } from "../../src/runtime/wasm/executable.ts";
import { printWasm } from "../../src/targets/wasm/print.ts";

// Native code meets such scans in the tests of text generation.
it("a scan with a limit takes as many steps as its word says, in WebAssembly", async () => {
  const ops = new Ops();
  const x = ops.input("x", "float32", [5]);
  const { states } = ops.scan(5, [ops.full("float32", [], 0)], [x], (now) => ({
    states: [ops.add(now.states[0], now.rows[0])],
    rows: [],
  }));
  const slots = [x, states[0], { dtype: "int32", shape: [] } as const].map(portSlot);
  const [terms, sum, scanLimit] = slots.map(placementIn);
  const assembler = new Assembler({ instructionSet: "wasm", caches: MODEST_CACHES }, true, 1);
  const run = assembler.routine(ENTRIES.run, () =>
    lowerGraph(assembler, { inputs: [x], outputs: states }, [{ ...terms, scanLimit }], [whole(slots[1])]),
  );
  const weights = linkWeights([run]);
  const lasting = [assembler.status, terms, sum, scanLimit].map(({ buffer }) => buffer);
  const { entries, bytes, offsetOf } = linkMemory([run], lasting, weights, 1);
  const [code, manifest] = [printWasm({ entries, threads: 1 }, "wasm"), { memoryBytes: bytes } as Manifest];
  const executable = await WasmExecutable.load({ platform: "any", needs: [], manifest, code, weights: weights.bytes });

  const memory = executable.allocate(bytes);
  const view = new DataView(memory.bytes.buffer, memory.bytes.byteOffset);
  for (let i = 0; i < 5; i++) view.setFloat32(offsetOf(terms) + 4 * i, 10 ** i, true);
  const sums = [0, 2, 5].map((steps) => {
    view.setInt32(offsetOf(scanLimit), steps, true);
    executable.bind("run", memory)();
    return view.getFloat32(offsetOf(sum), true);
  });
  expect(sums).toEqual([0, 11, 11111]);
});
