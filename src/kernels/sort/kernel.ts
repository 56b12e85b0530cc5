import { leastBy } from "../../base/lists.ts";
import { type DType, rowMajorStrides, sizeOf } from "../../base/tensor.ts";
import type { NodeOf } from "../../graph/node.ts";
import type { KernelReport } from "../../runtime/manifest.ts";
import { Emitter } from "../emitter.ts";
import type { Kernel, Value } from "../ir.ts";
import { forEach, MemorySpan } from "./memory.ts";
import { methodsFor } from "./methods.ts";
import { Sorter, wordsFor } from "./sorter.ts";

/** A kernel whose arguments are the dense positions, the rows, and the scratch buffers. */
export interface SortKernel {
  /** Sorts with equal keys can share their code. */
  readonly key: string;
  readonly scratch: readonly { readonly dtype: DType; readonly size: number }[];
  readonly report: Omit<KernelReport, "calls">;
  readonly cycles: number;
  emit(): Kernel;
}

/** Sorts row by row, with whichever method should be fastest. `steps` are those of the operand, and the last is 1. */
export function sortKernel(node: NodeOf<"sort">, steps: readonly number[], lanes: number): SortKernel {
  const { descending, start, count, shape, origin } = node;
  const [{ dtype, shape: operandShape }] = node.inputs;
  const rows = shape.slice(0, -1);
  const length = operandShape[rows.length];
  const method = leastBy(methodsFor({ dtype, length, lanes, descending, start, count }), ({ cycles }) => cycles);
  const scratch = [
    { dtype: "int64", size: wordsFor(dtype, length) },
    { dtype, size: method.spare ?? 1 },
  ] as const;

  const emit = (): Kernel => {
    const pointers = [
      { dtype: node.dtype, written: true },
      { dtype, written: false },
      ...scratch.map(({ dtype }) => ({ dtype, written: true })),
    ];
    const code = new Emitter(lanes, pointers);
    const [result, operand, words, spare] = pointers.map(
      (_, pointer) => new MemorySpan(code, { pointer, offset: 0, terms: [] }),
    );
    const sorter = new Sorter(code, words, dtype, length, descending);
    const strides = rowMajorStrides(shape);
    const visit = (axis: number, positions: MemorySpan, row: MemorySpan): readonly Value[] => {
      if (axis < rows.length)
        return forEach(code, rows[axis], [], (i) =>
          visit(axis + 1, positions.from(i, strides[axis]), row.from(i, steps[axis])),
        );
      method.emit(sorter, { row, positions, spare });
      return [];
    };
    visit(0, result, operand);
    return code.finish();
  };

  const summary = `sort of ${operandShape.join("×")} → ${count} from rank ${start} (${method.name})`;
  return {
    key: `${summary} ${dtype} ${descending} ${steps}`,
    scratch,
    report: { layers: [origin], summary, flops: 0, weightBytesRead: 0 },
    cycles: sizeOf(rows) * (method.cycles + count),
    emit,
  };
}
