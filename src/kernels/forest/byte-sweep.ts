// A sweep with one tree to each byte of a vector. A fork is one byte for `first`, and then those of its test.
import { range } from "../../base/lists.ts";
import type { Value } from "../ir.ts";
import { ByteTests, byteOf, inEachByte, widened } from "./byte-tests.ts";
import { Exits, FIRST_BOUND } from "./exits.ts";
import { type Forest, from, type RowMethod, table } from "./method.ts";

/** A bound must fit a signed byte. */
const MAX_FORKS = 127 - FIRST_BOUND;
const MAX_CHAINS = 2;
const CYCLES = { step: 1.5, tree: 0.5 };

/** Undefined where the trees are too large. */
export function byteSweep({ trees }: Forest, byteTests: () => ByteTests, lanes: number): RowMethod | undefined {
  const perVector = 4 * lanes;
  const chains = Math.min(MAX_CHAINS, Math.ceil(trees.length / perVector));
  const size = chains * perVector;
  const exits = new Exits(trees, size);
  if (exits.groups.some(({ steps }) => steps > MAX_FORKS)) return undefined;
  const tests = byteTests();
  const fields = 1 + tests.fields;

  const pack: RowMethod["pack"] = () => {
    const forks = new Int8Array(fields * size * exits.steps);
    // The forks that a tree lacks must rule nothing out.
    const lacking = [0, ...tests.encode()];
    for (const row of range(fields * exits.steps)) forks.fill(lacking[row % fields], row * size, (row + 1) * size);
    const found = exits.pack(({ step, member, test, first }) => {
      for (const [field, value] of [first, ...tests.encode(test)].entries())
        forks[(fields * step + field) * size + byteOf(member, lanes)] = value;
    });
    const ranking = tests.pack();
    return {
      tables: [table("int32", new Int32Array(forks.buffer)), ...ranking.tables, ...found.tables],
      bytesRead: forks.length + ranking.bytesRead + found.bytesRead,
    };
  };

  const emit: RowMethod["emit"] = (code, { row, scratch, tables: [forks, ...tables] }) => {
    const goesRight = tests.emit(code, row, from(scratch, exits.scratch), tables);
    const firstBound = code.splat(code.literal("int32", inEachByte(FIRST_BOUND)));
    const stride = (fields * size) / 4;
    return exits.emit(code, scratch, tables.slice(ByteTests.TABLES), (start, steps) => {
      const initial = range(1 + chains).map(() => firstBound);
      const [, ...ends] = code.loop(steps, initial, (step, [passed, ...bounds]) => {
        const beyond = code.apply("add", passed, inEachByte(1));
        const advance = (bound: Value, chain: number): Value => {
          const [first, ...test] = range(fields).map((field) =>
            code.load(forks((field * chains + chain) * lanes, [start, stride], [step, stride]), true),
          );
          const moves = code.apply("and", goesRight(test), code.apply("byteLess", first, bound));
          return code.apply("xor", bound, code.apply("and", moves, code.apply("xor", bound, beyond)));
        };
        return [beyond, ...bounds.map(advance)];
      });
      return ends.flatMap((bounds) => widened(code, bounds));
    });
  };

  return {
    key: `bytes ${exits.key} ${tests.key}`,
    summary: `sweep of bytes, ${size} at a time`,
    cycles: exits.steps * chains * (CYCLES.step + tests.cycles.vector) + tests.cycles.row + CYCLES.tree * trees.length,
    scratch: exits.scratch + tests.scratch,
    pack,
    emit,
  };
}
