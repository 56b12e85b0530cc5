// Elementwise nodes as float64 code. Nothing comes from a C library or is fused, so the bits are the same everywhere.
import type { Elementwise } from "../../graph/elementwise.ts";
import type { NodeOf } from "../../graph/node.ts";
import type { Emitter } from "../../kernels/emitter.ts";
import type { Value } from "../../kernels/ir.ts";
import { compute } from "../../kernels/math.ts";
import { cos64, exp64, log64, pow64, sin64, tanh64 } from "../../kernels/math64.ts";
import type { KernelWriter, Quantity } from "./code.ts";

const OWN: Partial<Record<Elementwise, (code: Emitter, x: Value, y: Value) => Value>> = {
  exp: exp64,
  log: log64,
  sin: sin64,
  cos: cos64,
  tanh: tanh64,
  pow: pow64,
};

/** Roughly, in statements. */
export const sizeOfMap = ({ fn }: NodeOf<"map">): number => (fn in OWN ? 60 : 1);

export function writeMap(code: KernelWriter, { fn, dtype }: NodeOf<"map">, operands: readonly Quantity[]): Quantity {
  const values = operands.map(({ value }) => value);
  return code.wrap(OWN[fn]?.(code.emitter, values[0], values[1]) ?? compute(code.emitter, fn, values, dtype));
}
