import koffi from "koffi";
import { describe, expect, test } from "vitest";
import { defined } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import type { DType, Scalar } from "../../src/base/tensor.ts";
import { type Elementwise, scalarFunction } from "../../src/graph/elementwise.ts";
import { Emitter } from "../../src/kernels/emitter.ts";
import type { Address, Carried, Kernel, Statement, Step, Value } from "../../src/kernels/ir.ts";
import { printC } from "../../src/targets/c/print.ts";
import { printWasm } from "../../src/targets/wasm/print.ts";
import { RUNNABLE_SETS } from "../support/compiled.ts";
import { at, callOf, loadProgram, programOf } from "../support/program.ts";
import { forSeeds, type Random } from "../support/random.ts";

const CELLS = 32;
const TYPES = ["float64", "int64"] as const;
type Cells = [Float64Array, BigInt64Array];

const writing = (...dtypes: DType[]) =>
  new Emitter(
    1,
    dtypes.map((dtype) => ({ dtype, written: true })),
  );
const cell = (pointer: number, offset = 0): Address => ({ pointer, offset, terms: [] });

/** A kernel on an array of each of `TYPES`, with all kinds of statement nested in one another. */
function randomKernel(random: Random): Emitter {
  const code = writing(...TYPES);
  const pick = (pool: Value[], dtype: DType) => random.pick(pool.filter((value) => value.dtype === dtype).slice(-6));
  const below8 = (pool: Value[]) => code.apply("and", pick(pool, "int64"), 7);
  const address = (pool: Value[], pointer: number): Address => ({
    pointer,
    offset: random.int(0, 8),
    terms: range(random.int(0, 2)).map(() => [below8(pool), 1]),
  });
  const condition = (pool: Value[]): Value => {
    if (random.chance(0.3)) return code.apply(random.pick(["and", "or", "xor"]), condition(pool), condition(pool));
    const dtype = random.pick(["float64", ...TYPES] as const);
    return code.apply(random.pick(["eq", "lt", "le"]), pick(pool, dtype), pick(pool, dtype));
  };
  const block = (outer: readonly Value[], depth: number): Value[] => {
    const pool = [...outer];
    for (const _ of range(depth === 2 ? 14 : 4)) {
      const pointer = random.int(0, 1);
      const operands = () => range(2).map(() => pick(pool, TYPES[pointer]));
      const initial = range(random.int(0, 3)).map(() => pick(pool, random.pick(TYPES)));
      const results = (visible: readonly Value[]) => {
        const inner = block(visible, depth - 1);
        // Often a carried value itself, so that they swap places.
        return initial.map(({ dtype }) => pick(random.chance() ? inner : [...visible], dtype));
      };
      const arithmetic = [
        ["add", "sub", "max", "min", "greater", "lesser"],
        ["add", "sub", "mul", "xor"],
      ] as const;
      const simple = [
        () => [code.load(address(pool, pointer), false)],
        () => [code.apply(random.pick(arithmetic[pointer]), ...operands())],
        () => [code.apply("select", condition(pool), ...operands())],
        () => [code.convert("cast", condition(pool), TYPES[pointer])],
        () => {
          code.store(address(pool, pointer), pick(pool, TYPES[pointer]));
          return [];
        },
        () => {
          code.move(address(pool, pointer), address(pool, pointer), below8(pool));
          return [];
        },
      ];
      const side = () => results(pool);
      let left: Value;
      const nested = [
        () => code.branch(condition(pool), side, side),
        () => code.loop(below8(pool), initial, (counter, carried) => results([...pool, defined(counter), ...carried])),
        () =>
          code.while(
            [below8(pool), ...initial],
            (carried) => {
              left = code.apply("sub", carried[0], 1);
              const wanted = code.apply("or", condition(block([...pool, ...carried], 0)), code.apply("lt", 2, left));
              return code.apply("and", code.apply("le", 0, left), wanted);
            },
            (carried) => [left, ...results([...pool, ...carried])],
          ),
      ];
      pool.push(...random.pick<() => readonly Value[]>(depth > 0 && random.chance(0.4) ? nested : simple)());
    }
    return pool;
  };
  const last = block(
    range(8).map((i) => code.load(cell(i % 2, i), false)),
    2,
  );
  for (const [i, value] of last.slice(-8).entries()) code.store(cell(value.dtype === "float64" ? 0 : 1, 24 + i), value);
  return code;
}

/** What the statements mean. */
function interpret(kernel: Kernel, cells: Cells) {
  const values = new Map<Value, Scalar>();
  const read = (value: Value) => defined(values.get(value));
  const indexOf = ({ offset, terms }: Address) =>
    terms.reduce((sum, [value, step]) => sum + Number(read(value)) * step, offset);
  const assign = (targets: readonly Value[], sources: readonly Value[]) => {
    for (const [i, value] of sources.map(read).entries()) values.set(targets[i], value);
  };
  const carry = (carried: readonly Carried[], source: "initial" | "next") =>
    assign(
      carried.map(({ value }) => value),
      carried.map((one) => one[source]),
    );
  const evaluate = ({ value, expression }: Extract<Statement, { kind: "define" }>): Scalar => {
    if (expression.kind === "literal") return expression.value;
    if (expression.kind === "load") return cells[expression.address.pointer][indexOf(expression.address)];
    const { instruction, args } = expression as Extract<typeof expression, { kind: "apply" }>;
    const [a, b, c] = args.map(read);
    if (instruction === "greater") return a > b ? a : b;
    if (instruction === "lesser") return a < b ? a : b;
    return scalarFunction(instruction as Elementwise, args[0].dtype, value.dtype)(a, b, c);
  };
  const run = (statements: readonly Statement[]) => {
    for (const statement of statements) {
      if (statement.kind === "define") {
        const result = evaluate(statement);
        values.set(statement.value, statement.value.dtype === "int64" ? BigInt.asIntN(64, BigInt(result)) : result);
      } else if (statement.kind === "store") {
        cells[statement.address.pointer][indexOf(statement.address)] = read(statement.value);
      } else if (statement.kind === "move") {
        const from = indexOf(statement.from);
        cells[statement.to.pointer].copyWithin(indexOf(statement.to), from, from + Number(read(statement.count)));
      } else if (statement.kind === "branch") {
        const arm = read(statement.condition) ? statement.whenTrue : statement.whenFalse;
        run(arm.body);
        assign(statement.results, arm.results);
      } else if (statement.kind === "loop") {
        carry(statement.carried, "initial");
        for (const i of range(Number(read(statement.count as Value)))) {
          values.set(statement.counter, BigInt(i));
          run(statement.body);
          carry(statement.carried, "next");
        }
      } else if (statement.kind === "while") {
        carry(statement.carried, "initial");
        for (run(statement.test); read(statement.condition); run(statement.test)) {
          run(statement.body);
          carry(statement.carried, "next");
        }
      }
    }
  };
  run(kernel.body);
}

const cellsIn = ({ buffer, byteOffset }: Uint8Array): Cells => [
  new Float64Array(buffer, byteOffset + 8, CELLS),
  new BigInt64Array(buffer, byteOffset + 8 + 8 * CELLS, CELLS),
];

describe.each(RUNNABLE_SETS)("on %s", (set) => {
  test("random kernels with branches, loops and moves do what an interpreter does", () =>
    forSeeds(1, async (random) => {
      const kernels = range(24).map(() => randomKernel(random));
      const entries = kernels.map((code, i) => [`entry${i}`, [callOf(code, at(8), at(8 + 8 * CELLS))]]);
      const { bytes, run } = await loadProgram(Object.fromEntries(entries), set, 8 + 16 * CELLS);
      const actual = cellsIn(bytes);
      for (const [i, code] of kernels.entries())
        for (const _ of range(10)) {
          actual[0].set(range(CELLS).map(() => (random.chance(0.1) ? NaN : random.int(-8, 8) / 2)));
          actual[1].set(range(CELLS).map(() => BigInt(random.int(-9, 9))));
          const expected = cellsIn(Uint8Array.from(bytes));
          interpret(code.finish(), expected);
          run(`entry${i}`);
          expect(actual.map((cells) => [...cells])).toEqual(expected.map((cells) => [...cells]));
        }
    }));

  test("a while step calls out, and writes through a stored address, until its condition is 0", async () => {
    const [CONDITION, TARGET, ADDRESS, PASSES, TABLE] = [8, 16, 40, 48, 64];
    const record = writing("int32", "int32");
    record.store(cell(1), record.apply("mul", record.load(cell(0), false), 10));
    const advance = writing("int32");
    advance.store(cell(0), advance.apply("add", advance.load(cell(0), false), 1));
    const body: Step[] = [
      { kind: "external", target: at(TARGET), result: at(CONDITION) },
      callOf(record, at(CONDITION), { ...at(4, { addressAt: ADDRESS }), cursors: [[PASSES, 4]] }),
      callOf(advance, at(PASSES)),
    ];
    const answers = [3, -2, 7, 0];
    const calls: number[][] = [];
    const external = (...words: (number | bigint)[]) => answers[calls.push(words.map(Number)) - 1];
    const entry: Step[] = [{ kind: "while", condition: at(CONDITION), body }];
    const { bytes, address, run, library } = await loadProgram({ entry }, set, 128, external);
    const callback = koffi.register(external, koffi.pointer(koffi.proto("int32_t", ["uintptr_t", "uintptr_t"])));
    const target = library ? koffi.address(callback) : 5n;
    new BigUint64Array(bytes.buffer, bytes.byteOffset + TARGET, 4).set([target, 11n, 22n, address + BigInt(TABLE)]);
    const words = new Int32Array(bytes.buffer, bytes.byteOffset, 32);

    run("entry");
    expect(calls).toEqual([]);
    words[CONDITION / 4] = 1;
    run("entry");
    koffi.unregister(callback);
    expect(calls).toEqual(answers.map(() => (library ? [11, 22] : [5, 11, 22])));
    expect([...words.subarray(TABLE / 4, TABLE / 4 + 6)]).toEqual([0, 30, -20, 70, 0, 0]);
  });
});

test("only a module that calls out imports the function for it", () => {
  const importsOut = (entry: Step[]) => Buffer.from(printWasm(programOf({ entry }), "wasm")).includes("external");
  expect(importsOut([])).toBe(false);
  expect(importsOut([{ kind: "external", target: at(8), result: at(32) }])).toBe(true);
});

test("a long scalar kernel stays a C function of its own", () => {
  const isInlined = (length: number) => {
    const code = writing("float64");
    for (const i of range(length)) code.store(cell(0, i), code.apply("sqrt", code.load(cell(0, i), false)));
    return printC(programOf({ entry: [callOf(code, at(8))] }), "baseline").sources[0].includes("SMALL_KERNEL kernel0");
  };
  expect([2, 200].map(isInlined)).toEqual([true, false]);
});

test("an entry point that another calls leaves denormals flushed, and the outer one restores the mode", async () => {
  const halve = writing("float64");
  halve.store(cell(0), halve.apply("mul", halve.load(cell(0), false), 0.5));
  const outer: Step[] = [{ kind: "external", target: at(8), result: at(32) }, callOf(halve, at(48))];
  const { bytes, address, run, library } = await loadProgram({ inner: [callOf(halve, at(40))], outer }, "baseline", 64);
  const inner = koffi.address(defined(library).symbol("inner", "void *"));
  new BigUint64Array(bytes.buffer, bytes.byteOffset + 8, 3).set([inner, 0n, address]);
  const numbers = new Float64Array(bytes.buffer, bytes.byteOffset + 40, 3).fill(3e-308);
  run("outer");
  expect([...numbers.subarray(0, 2)]).toEqual([0, 0]);
  expect(numbers[2] / 2 > 0).toBe(true);
});
