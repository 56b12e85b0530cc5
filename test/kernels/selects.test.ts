import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { defined } from "../../src/base/errors.ts";
import type { NativeSet } from "../../src/base/machine.ts";
import { Emitter } from "../../src/kernels/emitter.ts";
import { printC } from "../../src/targets/c/print.ts";
import { at, callOf, programOf } from "../support/program.ts";
import { describeWith } from "../support/tools.ts";

function choices(set: NativeSet): Emitter {
  const code = new Emitter(1, [
    { dtype: "float64", written: true },
    { dtype: "int64", written: true },
  ]);
  const load = (pointer: number, offset: number) => code.load({ pointer, offset, terms: [] }, false);
  const [a, b, c, i, j] = [load(0, 0), load(0, 1), load(0, 2), load(1, 0), load(1, 1)];
  const less = code.apply("lt", a, b);
  const conditions = [
    less,
    code.apply("eq", a, c),
    code.apply("and", less, code.apply("le", b, c)),
    code.apply("lt", i, j),
  ];
  // SSE2 has no instruction that rounds.
  const rounding = set === "baseline" ? [] : (["floor", "ceil", "round"] as const);
  const results = [
    ...conditions.flatMap((condition) => [
      code.apply("select", condition, code.apply("mul", b, c), a),
      code.apply("select", condition, code.literal("float64", 1), 0),
      code.apply("mul", code.convert("cast", condition, "float64"), c),
    ]),
    ...(["max", "min", "greater", "lesser"] as const).flatMap((fn) => [code.apply(fn, a, b), code.apply(fn, 0, c)]),
    ...(["sqrt", ...rounding] as const).map((fn) => code.apply(fn, a)),
    code.apply("select", less, i, j),
  ];
  // In a loop, so that the kernel is not inlined in the entry point, which does branch.
  code.loop(code.literal("int64", 1), [], () => {
    for (const [offset, value] of results.entries())
      code.store({ pointer: value.dtype === "float64" ? 0 : 1, offset, terms: [] }, value);
    return [];
  });
  return code;
}

const CROSS = "aarch64-linux-gnu-gcc";
const HOST_SETS: NativeSet[] = process.arch === "x64" ? ["baseline", "avx2", "avx512"] : ["neon"];

for (const [compiler, sets] of Object.entries({ gcc: HOST_SETS, clang: HOST_SETS, [CROSS]: ["neon" as const] }))
  describeWith([`${compiler} --version`], `under ${compiler}`, () => {
    test.each(sets)("choices on float64 data have no branch and no call in %s code", (set) => {
      const { sources, flags } = printC(programOf({ entry: [callOf(choices(set), at(8), at(512))] }), set);
      const compile = (...args: string[]) =>
        execFileSync(compiler, [...flags, "-w", "-xc", "-", ...args], { input: sources[0], stdio: "pipe" }).toString();
      const kernel = defined(/^_?kernel0:(.*?)\.cfi_endproc/ms.exec(compile("-S", "-o", "-"))?.[1]);
      expect(kernel).toMatch(/sqrt/);
      expect(kernel.match(/^\s(j\w+|callq?|bl?|b\.?(eq|ne|mi|pl|[gl][tes]|hi|v[sc])|[ct]bn?z)\s/gm)).toBeNull();
      // Only the assembler reads the inline assembly.
      compile("-c", "-o", "/dev/null");
    });
  });
