import { leastBy, range, total, unique } from "../../base/lists.ts";
import type { NativeSet } from "../../base/machine.ts";
import {
  type Argument,
  allRoutines,
  allSteps,
  callsOf,
  type Kernel,
  type Program,
  type Repeat,
  type Routine,
  type Step,
  type Task,
} from "../../kernels/ir.ts";
import { BACKGROUND_ENTRIES, ENTRIES, RELAY } from "../../runtime/manifest.ts";
import { PRELUDE } from "./glue.ts";
import { countUp, dialectOf, indent, parametersOf, printBody } from "./kernel.ts";
import { defineInSections, PARAMETERS } from "./sections.ts";
import { SELECTS } from "./selects.ts";
import { printSeries } from "./series.ts";
import { NO_THREADS, THREAD_POOL } from "./thread-pool.ts";
import { INTRINSICS, vectorPrelude } from "./vectors.ts";

export interface CSource {
  /** Translation units that can be built side by side. The first has the entry points. */
  readonly sources: string[];
  readonly flags: string[];
  /** For a GPU: the CUDA that the sources hold in built form. */
  readonly deviceSource?: string;
}

const FLAGS = [
  "-O2",
  // Kernels say where to fuse a multiply and an add, and are already vectorized and unrolled.
  "-ffp-contract=off",
  "-fno-tree-vectorize",
  // Weights stream fastest when they are loaded in the order written.
  "-fno-schedule-insns2",
  "-fno-tree-ter",
  // Clang lacks those two, and takes the test for NaN for a slip.
  "-Wno-ignored-optimization-argument",
  "-Wno-tautological-compare",
  "-fno-math-errno",
  "-fno-strict-aliasing",
  "-fvisibility=hidden",
];

/** Below this, a second compiler process costs more than it saves. */
const LINES_PER_UNIT = 2500;
const MAX_UNITS = 4;
/** Up to this many statements, calling a kernel at each step of a scan costs about as much as running it. */
const SMALL_KERNEL = 12;
/** Past this many 64-bit values, a call costs little, and inlining makes functions that take long to compile. */
const MOST_INLINED_WIDE = 16;

export function printArgument({ space, offset, steps, cursors }: Argument, open: readonly Repeat[]): string {
  const moves = [
    ...steps.map(([repeat, bytes]) => `t${open.indexOf(repeat)} * ${bytes}`),
    ...cursors.map(([word, bytes]) => `WORD(${word}) * ${bytes}`),
  ];
  const base = typeof space === "string" ? space : `*(char **)(memory + ${space.addressAt})`;
  return `(void *)(${[base, offset, ...moves].join(" + ")})`;
}

function printRoutines({ entries, threads, profile, series }: Program, names: ReadonlyMap<Kernel, string>): string[] {
  const counters = new Map(profile?.reports.map((report, i) => [report, profile.offset + 8 * i]));
  const jobs: string[] = [];
  const printJob = (lanes: readonly (readonly Task[])[], cycles: number): string => {
    const name = `job${jobs.length}`;
    const tasks = lanes.flat();
    const cases = tasks.flatMap(({ steps }, i) => [
      `case ${i}:;`,
      ...indent([...steps.flatMap((step) => print(step, [])), "break;"]),
    ]);
    const starts = range(lanes.length + 1).map((lane) => lanes.slice(0, lane).flat().length);
    const definition = [
      `static void ${name}_task(int task, ${PARAMETERS}) {`,
      ...indent(["switch (task) {", ...cases, "}"]),
      "}",
      `static const int32_t ${name}_needs[][THREADS] = {${tasks.map(({ needs }) => `{${needs}}`).join(", ")}};`,
      `static const struct job ${name} = {${name}_task, ${name}_needs, {${starts}}, ${Math.round(cycles)}, &(struct pace){0}};`,
    ];
    jobs.push(definition.join("\n"));
    return `run_job(&${name}, weights, memory);`;
  };
  const print = (step: Step, open: readonly Repeat[]): string[] => {
    switch (step.kind) {
      case "repeat":
        return [
          countUp(`t${open.length}`, step.limit ? `WORD(${step.limit.offset})` : step.repeat.count),
          ...indent(step.body.flatMap((inner) => print(inner, [...open, step.repeat]))),
          "}",
        ];
      case "times":
        return [
          `for (int64_t left = WORD(${step.count.offset}); left > 0; left--) {`,
          ...indent(step.body.flatMap((inner) => print(inner, open))),
          "}",
        ];
      case "while":
        return [
          `while (*(int32_t *)${printArgument(step.condition, open)}) {`,
          ...indent(step.body.flatMap((inner) => print(inner, open))),
          "}",
        ];
      case "external":
        return [
          "{",
          ...indent([
            `void *const *target = ${printArgument(step.target, open)};`,
            `int32_t *result = ${printArgument(step.result, open)};`,
            "*result = (*(int32_t (*const *)(const void *, void *))target)(target[1], target[2]);",
          ]),
          "}",
        ];
      case "parallel":
        return [printJob(step.lanes, step.cycles)];
      case "invoke":
        return [`do_${step.routine.name}(weights, memory);`];
      case "call": {
        const call = `${names.get(step.kernel)}(${step.args.map((argument) => printArgument(argument, open)).join(", ")})`;
        const counter = step.report && counters.get(step.report);
        return [counter === undefined ? `${call};` : `TIMED(${counter}, ${call});`];
      }
    }
  };
  const define = ({ name, steps }: Routine): string[] =>
    defineInSections(
      `do_${name}`,
      steps.map((step) => print(step, [])),
    );
  const routines = allRoutines(entries).flatMap(define);
  const { step, detached, keep } = BACKGROUND_ENTRIES;
  const background = entries.some(({ name }) => name === step)
    ? `guarded_${step}, do_${detached}, guarded_${keep}`
    : `guarded_${ENTRIES.prepareStep}, 0, 0`;
  // The last of these refers to the others.
  const exported = [
    ...entries.flatMap(({ name }) => (name === ENTRIES.prepareInBackground ? [] : `ENTRY(${name})`)),
    ...entries.flatMap(({ name }) =>
      name === ENTRIES.prepareInBackground ? `BACKGROUND_ENTRY(${name}, ${background})` : [],
    ),
  ];
  const relay = `EXPORT int32_t ${RELAY}(int32_t entry(const char *, char *), ${PARAMETERS}) { return entry(weights, memory); }`;
  return [
    threads > 1 ? `#define THREADS ${threads}\n${THREAD_POOL}` : NO_THREADS,
    ...jobs,
    ...routines,
    ...exported,
    relay,
    ...(series ? printSeries(series) : []),
  ];
}

/** Scalar bookkeeping, and what a scan calls to do next to nothing. */
function isWorthInlining(kernel: Kernel, lines: number, repeated: boolean): boolean {
  const scalar = kernel.body.every(
    (statement) =>
      "value" in statement &&
      !statement.value.vector &&
      (statement.kind === "store" || statement.value.dtype !== "float32" || statement.expression.kind !== "apply"),
  );
  const wide = kernel.body.filter((statement) => "value" in statement && statement.value.dtype.endsWith("64"));
  return (scalar && wide.length <= MOST_INLINED_WIDE) || (repeated && lines <= SMALL_KERNEL);
}

/** Prints a program as C. Nothing in it comes from a model's names or weights. */
export function printC(program: Program, set: NativeSet): CSource {
  const steps = allRoutines(program.entries).flatMap((routine) => routine.steps);
  const kernels = unique(callsOf(steps).map(({ kernel }) => kernel));
  const names = new Map(kernels.map((kernel, i) => [kernel, `kernel${i}`]));
  const repeated = new Set(
    callsOf(allSteps(steps).filter(({ kind }) => kind === "repeat")).map(({ kernel }) => kernel),
  );
  const printed = kernels.map((kernel) => {
    const body = printBody(kernel.body, dialectOf(set));
    const inline = isWorthInlining(kernel, body.length, repeated.has(kernel));
    const head = `${inline ? "SMALL_KERNEL" : "KERNEL"} ${names.get(kernel)}(${parametersOf(kernel).join(", ")})`;
    return { inline, head, lines: [`${head} {`, ...indent(body), "}"] };
  });
  const functions = printed.filter(({ inline }) => !inline).map(({ lines }) => lines);
  const entries = [
    ...printed.flatMap(({ inline, head, lines }) => (inline ? lines : [`${head};`])),
    ...printRoutines(program, names),
  ];

  const unitCount = Math.min(
    MAX_UNITS,
    Math.max(1, Math.ceil(total(functions.map(({ length }) => length)) / LINES_PER_UNIT)),
  );
  const units = range(unitCount).map((i) => (i === 0 ? [entries] : []));
  const linesIn = (unit: readonly string[][]): number => total(unit.map(({ length }) => length));
  for (const lines of functions) leastBy(units, linesIn).push(lines);
  return {
    sources: units.map(
      (unit) =>
        `${[[PRELUDE, SELECTS, ...vectorPrelude(set)], ...unit].map((lines) => lines.join("\n")).join("\n\n")}\n`,
    ),
    flags: [...FLAGS, ...INTRINSICS[set].flags, ...(program.threads > 1 ? ["-pthread", "-D_GNU_SOURCE"] : [])],
  };
}
