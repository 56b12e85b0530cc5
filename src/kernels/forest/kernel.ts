import { leastBy, unique } from "../../base/lists.ts";
import { INSTRUCTION_SETS, isGpu, type Machine } from "../../base/machine.ts";
import { type DType, sizeOf, type Tensor } from "../../base/tensor.ts";
import type { NodeOf } from "../../graph/node.ts";
import { inSummingOrder } from "../../graph/trees.ts";
import type { KernelReport } from "../../runtime/manifest.ts";
import type { Chooser } from "../chooser.ts";
import { Emitter } from "../emitter.ts";
import type { Kernel } from "../ir.ts";
import { bitwise } from "./bitwise.ts";
import { byteSweep } from "./byte-sweep.ts";
import { ByteTests } from "./byte-tests.ts";
import { descent } from "./descent.ts";
import { type Forest, type Locator, type RowMethod, rowByRow } from "./method.ts";
import { sweep } from "./sweep.ts";
import { symmetric, symmetricBytes, symmetricTrees } from "./symmetric.ts";

/** A kernel whose arguments are the sums, the rows (`stride` apart), `scratch` int32 to work in, and the tables. */
export interface ForestKernel {
  /** Forests with equal keys can share their code. */
  readonly key: string;
  /** Where its method was chosen. */
  readonly site: string;
  readonly scratch: number;
  readonly tables: readonly Tensor[];
  readonly report: Omit<KernelReport, "calls">;
  readonly cycles: number;
  emit(): Kernel;
}

const [SUMS, ROWS, SCRATCH, FIRST_TABLE] = [0, 1, 2, 3];

const locator =
  (pointer: number): Locator =>
  (offset, ...terms) => ({
    pointer,
    offset,
    terms: terms.flatMap(([index, step]) => (index ? [[index, step] as const] : [])),
  });

/** Packs a forest for whichever method should be faster. */
export function forestKernel(
  { trees, inputs: [x], shape, origin }: NodeOf<"forest">,
  machine: Machine,
  stride = x.shape[shape.length],
  chooser?: Chooser,
): ForestKernel {
  const { lanes, registers } = INSTRUCTION_SETS[machine.instructionSet];
  const rows = sizeOf(shape);
  const ordered = inSummingOrder(trees);
  const forest: Forest = {
    trees: ordered,
    symmetric: symmetricTrees(ordered),
    rows,
    stride,
    width: x.shape[shape.length],
  };
  // Listing the thresholds of a large forest takes long, so only a method that suits it asks for them.
  let tests: ByteTests | undefined;
  const byteTests = (): ByteTests => (tests ??= new ByteTests(ordered));
  // Plain 128-bit vectors have no instruction to look bytes up.
  const inBytes = machine.instructionSet === "baseline" ? undefined : byteTests;
  const forOneRow = (): (RowMethod | undefined)[] => [
    descent(forest),
    sweep(forest, lanes, registers),
    inBytes && byteSweep(forest, inBytes, lanes),
    symmetric(forest, lanes, registers),
    inBytes && symmetricBytes(forest, inBytes, lanes),
  ];
  // On a GPU each thread walks the trees for a row of its own.
  const methods = isGpu(machine)
    ? [rowByRow(forest, descent(forest))]
    : [...forOneRow().map((method) => method && rowByRow(forest, method)), bitwise(forest, machine)].filter(
        (method) => method !== undefined,
      );
  const usual = leastBy(methods, ({ cycles }) => cycles);
  const site = `forest ${usual.key} ${x.shape} ${stride}`;
  const alternatives = unique([usual, ...methods]).map((value) => ({
    value,
    traits: [value.summary],
    cycles: () => value.cycles,
  }));
  const method = chooser?.choose("schedule", site, () => alternatives) ?? usual;
  const { tables, bytesRead } = method.pack();

  const emit = (): Kernel => {
    const dtypes: DType[] = ["float64", "float32", "int32", ...tables.map(({ dtype }) => dtype)];
    const code = new Emitter(
      lanes,
      dtypes.map((dtype, pointer) => ({ dtype, written: pointer === SUMS || pointer === SCRATCH })),
    );
    method.emit(code, {
      sums: locator(SUMS),
      row: locator(ROWS),
      scratch: locator(SCRATCH),
      tables: tables.map((_, i) => locator(FIRST_TABLE + i)),
    });
    return { ...code.finish(), isParallel: isGpu(machine) && rows > 1 };
  };

  const summary = `${trees.length} trees on ${forest.width} features → ${rows} (${method.summary})`;
  return {
    key: `${method.key} ${x.shape} ${stride}`,
    site,
    scratch: method.scratch,
    tables,
    report: { layers: [origin], summary, flops: 0, weightBytesRead: bytesRead },
    cycles: usual.cycles,
    emit,
  };
}
