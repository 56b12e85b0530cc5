// Binds a formula to buffers, which gives a loop nest.
import { range } from "../base/lists.ts";
import type { Formula } from "./formula.ts";
import type { Nest, NestTerm } from "./nest.ts";
import type { Placement } from "./storage.ts";

/** Makes a nest of a formula. Reads that walk the same buffer in step share a pointer. */
export function bind(
  formula: Formula,
  result: Placement,
  padded: boolean,
  inScan: boolean,
): { nest: Nest; operands: Placement[] } {
  const operands: Placement[] = [{ ...result, steps: formula.axes.map((_, axis) => result.steps[axis] ?? 0) }];
  const packed = [false];
  const terms = formula.terms.map((term): NestTerm => {
    if (!("operand" in term)) return term;
    const source = formula.sources[term.operand];
    // Packing keeps only the part of a constant that the kernel sees, so none that a cursor moves through.
    const { constant, given } = source.buffer;
    const isPacked = term.kind === "read" && Boolean(constant ? !source.cursors : given?.paneled);
    const twin = operands.findIndex((other, i) => i > 0 && !packed[i] && inStep(other, source));
    if (term.kind === "read" && !isPacked && twin > 0)
      return { ...term, operand: twin, offset: source.offset - operands[twin].offset };
    packed.push(isPacked);
    return { ...term, operand: operands.push(source) - 1 };
  });
  const described = range(operands.length).map((i) => ({
    dtype: operands[i].buffer.dtype,
    steps: operands[i].steps,
    packed: packed[i],
    paneled: operands[i].buffer.given?.paneled,
    packedFormat: packed[i] ? (operands[i].buffer.constant ?? operands[i].buffer.given)?.packedFormat : undefined,
  }));
  const revisited = inScan && operands.some(({ repeats }, i) => packed[i] && repeats.length === 0);
  return { nest: { axes: formula.axes, operands: described, terms, padded, revisited }, operands };
}

function inStep(a: Placement, b: Placement): boolean {
  return (
    a.buffer === b.buffer &&
    `${a.steps}` === `${b.steps}` &&
    moveAlike(a.repeats, b.repeats) &&
    moveAlike(a.cursors, b.cursors)
  );
}

type Moves = readonly (readonly [by: unknown, step: number])[];

const moveAlike = (a: Moves = [], b: Moves = []): boolean =>
  a.length === b.length && a.every(([by, step], i) => by === b[i][0] && step === b[i][1]);
