// Prints a kernel as a function that one thread of a GPU runs. A vector is one value in each thread of a warp.
import { invariant } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { INSTRUCTION_SETS } from "../../base/machine.ts";
import { isFloat } from "../../base/tensor.ts";
import type { Address, Expression, Kernel, Statement, Value } from "../../kernels/ir.ts";
import { countUp, type Dialect, indent, parametersOf, printAddress, printBody } from "../c/kernel.ts";
import { scalarLiteral, scalarOperation, scalarType } from "../c/scalars.ts";
import { nameOf } from "../c/selects.ts";

const LANES = INSTRUCTION_SETS.cuda.lanes;

function hasVectors(statements: readonly Statement[]): boolean {
  return statements.some((statement) => {
    if (statement.kind === "branch") return hasVectors([...statement.whenTrue.body, ...statement.whenFalse.body]);
    return statement.kind === "define" ? statement.value.vector : "body" in statement && hasVectors(statement.body);
  });
}

function parallelLoopOf({ isParallel, body: [loop] }: Kernel): Extract<Statement, { kind: "loop" }> | undefined {
  return isParallel && loop.kind === "loop" ? loop : undefined;
}

/** How many warps have work in a kernel. Where it has only scalars, each thread of a warp takes a pass. */
export function tilesOf(kernel: Kernel): number {
  const passes = Number(parallelLoopOf(kernel)?.count ?? 1);
  return hasVectors(kernel.body) ? passes : Math.ceil(passes / LANES);
}

const placeOf = (address: Address, { vector }: Value): string =>
  `(${printAddress(address)})[${vector && !address.terms.some(([index]) => index.vector) ? "LANE" : 0}]`;

/** A truth for each lane, as the bits of a number. */
const inLanes = (holds: (lane: number) => boolean): string =>
  `(0x${range(LANES)
    .reduce((mask, lane) => mask + Number(holds(lane)) * 2 ** lane, 0)
    .toString(16)}u >> LANE & 1)`;

function printShuffle({ a, b, picks }: Extract<Expression, { kind: "shuffle" }>): string {
  const bits = range(Math.log2(LANES)).map((bit) => `${inLanes((lane) => (picks[lane] >> bit) % 2 === 1)} << ${bit}`);
  const distance = picks[0] % LANES;
  const source = picks.every((pick, lane) => pick % LANES === (lane ^ distance))
    ? `LANE ^ ${distance}`
    : bits.join(" | ");
  const [first, second] = [a, b].map((value) =>
    source === "LANE ^ 0" ? nameOf(value) : `shuffle(${nameOf(value)}, ${source})`,
  );
  // A call, since both shuffles must run in every lane.
  return a === b ? first : `either(${inLanes((lane) => picks[lane] < LANES)}, ${first}, ${second})`;
}

function printExpression(value: Value, expression: Expression): string {
  const type = scalarType(value.dtype);
  switch (expression.kind) {
    case "literal": {
      const number = isFloat(value.dtype) ? Number(expression.value) : 0;
      if (Number.isFinite(number)) return scalarLiteral(value.dtype, expression.value);
      return `bitcast<float>(${new Uint32Array(Float32Array.of(number).buffer)[0]}u)`;
    }
    case "load":
      return placeOf(expression.address, value);
    case "shuffle":
      return printShuffle(expression);
    case "apply": {
      const { instruction, args } = expression;
      const names = args.map(nameOf);
      if (instruction === "splat") return names[0];
      if (instruction === "firstLane") return `shuffle(${names[0]}, 0)`;
      if (instruction === "bitcast") return `bitcast<${type}>(${names[0]})`;
      if (instruction === "signedDot") return `__dp4a(${names.join(", ")})`;
      invariant(!/lookup|byteLess/i.test(instruction), "only a CPU's forests look lanes up");
      return scalarOperation(instruction, args[0].dtype, value.dtype, names, true).replaceAll("__builtin_", "");
    }
  }
}

/** In a warp that runs vectors, all lanes compute each scalar, and the first stores it. */
const dialectFor = (isWarp: boolean): Dialect => ({
  typeOf: ({ dtype }) => scalarType(dtype),
  expression: printExpression,
  store: ({ address, value, lanes }) =>
    `${isWarp && lanes < LANES ? `if (LANE < ${lanes}) ` : ""}${placeOf(address, value)} = ${nameOf(value)};`,
  countUp: (counter, count) => `AS_WRITTEN ${countUp(counter, count)}`,
  move: "move_bytes",
});

/** A function of one tile, which all the lanes of a warp call. */
export function printKernel(kernel: Kernel, name: string): string[] {
  const loop = parallelLoopOf(kernel);
  const isWarp = hasVectors(kernel.body);
  const counter = loop ? nameOf(loop.counter) : "pass";
  const pass = isWarp ? "tile" : `${LANES} * tile + LANE`;
  return [
    `TILE ${name}(${["int tile", ...parametersOf(kernel)].join(", ")}) {`,
    ...indent([
      `int64_t ${counter} = ${pass};`,
      `if (${counter} >= ${loop?.count ?? 1}) return;`,
      ...printBody(loop?.body ?? kernel.body, dialectFor(isWarp)),
    ]),
    "}",
  ];
}

/** A stream's bookkeeping, which one thread does. */
export const printBookkeeping = (kernel: Kernel, name: string): string[] => [
  `INLINE void ${name}(${parametersOf(kernel).join(", ")}) {`,
  ...indent(printBody(kernel.body, dialectFor(false))),
  "}",
];
