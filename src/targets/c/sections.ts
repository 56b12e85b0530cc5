// Splits long routines into several C functions.
import { range } from "../../base/lists.ts";
import { indent } from "./kernel.ts";

/** A C compiler's time grows faster than the length of a function, above all with many loops in it. */
const STEPS_PER_FUNCTION = 200;

export const PARAMETERS = "const char *weights, char *memory";

const define = (head: string, body: readonly string[]): string[] => [
  `static ${head}(${PARAMETERS}) {`,
  ...indent(body),
  "}",
];

/** Defines a routine, given the lines of each of its steps. A long one calls its sections in turn. */
export function defineInSections(name: string, steps: readonly string[][]): string[] {
  if (steps.length <= STEPS_PER_FUNCTION) return define(`void ${name}`, steps.flat());
  const sections = range(Math.ceil(steps.length / STEPS_PER_FUNCTION)).map((i) => `${name}_section${i}`);
  const linesOf = (i: number): string[] => steps.slice(i * STEPS_PER_FUNCTION, (i + 1) * STEPS_PER_FUNCTION).flat();
  return [
    ...sections.flatMap((section, i) => define(`__attribute__((noinline)) void ${section}`, linesOf(i))),
    ...define(
      `void ${name}`,
      sections.map((section) => `${section}(weights, memory);`),
    ),
  ];
}
