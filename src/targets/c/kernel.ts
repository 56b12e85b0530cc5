import { INSTRUCTION_SETS, type NativeSet } from "../../base/machine.ts";
import type { Address, Arm, Carried, Expression, Kernel, Statement, Value } from "../../kernels/ir.ts";
import { scalarLiteral, scalarOperation, scalarType } from "./scalars.ts";
import { type MacroDefinitions, nameOf, printChoice } from "./selects.ts";
import { INTRINSICS, vectorOperation, vectorType } from "./vectors.ts";

export const indent = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
const typeOf = (value: Value): string => (value.vector ? vectorType(value.dtype) : scalarType(value.dtype));
export const countUp = (counter: string, count: number | string): string =>
  `for (int64_t ${counter} = 0; ${counter} < ${count}; ${counter}++) {`;

function printAddress({ pointer, offset, terms }: Address): string {
  return [
    `p${pointer}`,
    ...terms.map(([value, step]) => `${nameOf(value)} * ${step}`),
    ...(offset === 0 ? [] : [offset]),
  ].join(" + ");
}

function printExpression(value: Value, expression: Expression, set: NativeSet, definitions: MacroDefinitions): string {
  switch (expression.kind) {
    case "literal":
      return scalarLiteral(value.dtype, expression.value);
    case "load":
      return `*(const ${typeOf(value)} *)(${printAddress(expression.address)})`;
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
}

const declare = (value: Value, initial: Value): string => `${typeOf(value)} ${nameOf(value)} = ${nameOf(initial)};`;

/** Gives all carried values their next ones at once, so one that an earlier assignment overwrites is set aside. */
function advance(carried: readonly Carried[]): string[] {
  const overwritten = carried.filter(({ next }, i) => carried.slice(0, i).some(({ value }) => value === next));
  const sourceOf = (one: Carried): string =>
    overwritten.includes(one) ? `next_${nameOf(one.value)}` : nameOf(one.next);
  return [
    ...overwritten.map((one) => `${typeOf(one.value)} ${sourceOf(one)} = ${nameOf(one.next)};`),
    ...carried.map((one) => `${nameOf(one.value)} = ${sourceOf(one)};`),
  ];
}

function printStatement(statement: Statement, set: NativeSet, definitions: Map<Value, Expression>): string[] {
  const printAll = (statements: readonly Statement[]): string[] =>
    statements.flatMap((inner) => printStatement(inner, set, definitions));
  switch (statement.kind) {
    case "define": {
      const { value, expression } = statement;
      definitions.set(value, expression);
      return [`${typeOf(value)} ${nameOf(value)} = ${printExpression(value, expression, set, definitions)};`];
    }
    case "prefetch":
      return [`__builtin_prefetch(${printAddress(statement.address)}, 0, 2);`];
    case "store": {
      const { value, address, lanes } = statement;
      if (value.vector && lanes < INSTRUCTION_SETS[set].lanes)
        return [`v_store_first(${printAddress(address)}, ${nameOf(value)}, ${lanes});`];
      return [`*(${typeOf(value)} *)(${printAddress(address)}) = ${nameOf(value)};`];
    }
    case "loop": {
      const { counter, count, carried, body } = statement;
      return [
        ...carried.map(({ value, initial }) => declare(value, initial)),
        countUp(nameOf(counter), typeof count === "number" ? count : nameOf(count)),
        ...indent([...printAll(body), ...advance(carried)]),
        "}",
      ];
    }
    case "while": {
      const { carried, test, condition, body } = statement;
      return [
        ...carried.map(({ value, initial }) => declare(value, initial)),
        "for (;;) {",
        ...indent([...printAll(test), `if (!${nameOf(condition)}) break;`, ...printAll(body), ...advance(carried)]),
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
      return [`__builtin_memmove(${printAddress(to)}, ${printAddress(from)}, ${bytes});`];
    }
  }
}

export function printBody({ body }: Kernel, set: NativeSet): string[] {
  const definitions = new Map<Value, Expression>();
  return body.flatMap((statement) => printStatement(statement, set, definitions));
}

export function signature(kernel: Kernel, name: string, inline: boolean): string {
  const parameters = kernel.pointers.map(
    ({ dtype, written }, i) => `${written ? "" : "const "}${scalarType(dtype)} *restrict p${i}`,
  );
  return `${inline ? "SMALL_KERNEL" : "KERNEL"} ${name}(${parameters.join(", ")})`;
}
