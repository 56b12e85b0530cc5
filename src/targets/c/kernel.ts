import { INSTRUCTION_SETS, type NativeSet } from "../../base/machine.ts";
import type { Address, Arm, Carried, Expression, Kernel, Statement, Value } from "../../kernels/ir.ts";
import { scalarLiteral, scalarOperation, scalarType } from "./scalars.ts";
import { type MacroDefinitions, nameOf, printChoice } from "./selects.ts";
import { INTRINSICS, vectorOperation, vectorType } from "./vectors.ts";

export const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
export const countUp = (counter: string, count: number | string): string =>
  `for (int64_t ${counter} = 0; ${counter} < ${count}; ${counter}++) {`;

export function printAddress({ pointer, offset, terms }: Address): string {
  return [
    `p${pointer}`,
    ...terms.map(([value, step]) => `${nameOf(value)} * ${step}`),
    ...(offset === 0 ? [] : [offset]),
  ].join(" + ");
}

/** What differs between the C for a CPU and the C++ for a GPU. */
export interface Dialect {
  typeOf(value: Value): string;
  expression(value: Value, expression: Expression, definitions: MacroDefinitions): string;
  store(statement: Extract<Statement, { kind: "store" }>): string;
  readonly countUp: typeof countUp;
  /** A function like C's `memmove`. */
  readonly move: string;
}

const typeInC = (value: Value): string => (value.vector ? vectorType(value.dtype) : scalarType(value.dtype));

export const dialectOf = (set: NativeSet): Dialect => ({
  typeOf: typeInC,
  expression(value, expression, definitions) {
    switch (expression.kind) {
      case "literal":
        return scalarLiteral(value.dtype, expression.value);
      case "load":
        return `*(const ${typeInC(value)} *)(${printAddress(expression.address)})`;
      case "shuffle":
        return `v_shuffle(${nameOf(expression.a)}, ${nameOf(expression.b)}, ${expression.picks.join(", ")})`;
      case "apply": {
        const { instruction, args } = expression;
        const operation = value.vector || args[0].vector ? vectorOperation : scalarOperation;
        return (
          printChoice(value, instruction, args, definitions) ??
          operation(instruction, args[0].dtype, value.dtype, args.map(nameOf), INTRINSICS[set].hasFma)
        );
      }
    }
  },
  store: ({ value, address, lanes }) =>
    value.vector && lanes < INSTRUCTION_SETS[set].lanes
      ? `v_store_first(${printAddress(address)}, ${nameOf(value)}, ${lanes});`
      : `*(${typeInC(value)} *)(${printAddress(address)}) = ${nameOf(value)};`,
  countUp,
  move: "__builtin_memmove",
});

/** Gives all carried values their next ones at once, so one that an earlier assignment overwrites is set aside. */
function advance(carried: readonly Carried[], { typeOf }: Dialect): string[] {
  const overwritten = carried.filter(({ next }, i) => carried.slice(0, i).some(({ value }) => value === next));
  const sourceOf = (one: Carried): string =>
    overwritten.includes(one) ? `next_${nameOf(one.value)}` : nameOf(one.next);
  return [
    ...overwritten.map((one) => `${typeOf(one.value)} ${sourceOf(one)} = ${nameOf(one.next)};`),
    ...carried.map((one) => `${nameOf(one.value)} = ${sourceOf(one)};`),
  ];
}

function printStatement(statement: Statement, dialect: Dialect, definitions: Map<Value, Expression>): string[] {
  const { typeOf } = dialect;
  const declare = (value: Value, initial: Value): string => `${typeOf(value)} ${nameOf(value)} = ${nameOf(initial)};`;
  const printAll = (statements: readonly Statement[]): string[] =>
    statements.flatMap((inner) => printStatement(inner, dialect, definitions));
  switch (statement.kind) {
    case "define": {
      const { value, expression } = statement;
      definitions.set(value, expression);
      return [`${typeOf(value)} ${nameOf(value)} = ${dialect.expression(value, expression, definitions)};`];
    }
    case "prefetch":
      return [`__builtin_prefetch(${printAddress(statement.address)}, 0, 2);`];
    case "store":
      return [dialect.store(statement)];
    case "loop": {
      const { counter, count, carried, body } = statement;
      return [
        ...carried.map(({ value, initial }) => declare(value, initial)),
        dialect.countUp(nameOf(counter), typeof count === "number" ? count : nameOf(count)),
        ...indent([...printAll(body), ...advance(carried, dialect)]),
        "}",
      ];
    }
    case "while": {
      const { carried, test, condition, body } = statement;
      return [
        ...carried.map(({ value, initial }) => declare(value, initial)),
        "for (;;) {",
        ...indent([
          ...printAll(test),
          `if (!${nameOf(condition)}) break;`,
          ...printAll(body),
          ...advance(carried, dialect),
        ]),
        "}",
      ];
    }
    case "branch": {
      const { condition, results, whenTrue, whenFalse } = statement;
      const printArm = (arm: Arm): string[] =>
        indent([...printAll(arm.body), ...results.map((value, i) => `${nameOf(value)} = ${nameOf(arm.results[i])};`)]);
      const otherwise = printArm(whenFalse);
      return [
        ...results.map((value) => `${typeOf(value)} ${nameOf(value)};`),
        `if (${nameOf(condition)}) {`,
        ...printArm(whenTrue),
        ...(otherwise.length > 0 ? ["} else {", ...otherwise] : []),
        "}",
      ];
    }
    case "move": {
      const { to, from, count } = statement;
      const bytes = `${nameOf(count)} * sizeof *p${to.pointer}`;
      return [`${dialect.move}(${printAddress(to)}, ${printAddress(from)}, ${bytes});`];
    }
  }
}

export function printBody(body: readonly Statement[], dialect: Dialect): string[] {
  const definitions = new Map<Value, Expression>();
  return body.flatMap((statement) => printStatement(statement, dialect, definitions));
}

export const parametersOf = ({ pointers }: Kernel): string[] =>
  pointers.map(({ dtype, written }, i) => `${written ? "" : "const "}${scalarType(dtype)} *restrict p${i}`);
