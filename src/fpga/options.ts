import { PretickError } from "../base/errors.ts";
import { COUNT, checkOptions, type ReadOptions } from "../compiler/options.ts";
import type { TimedInputs } from "../measure/feeding.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { checkAgainst, type Rule } from "../runtime/options.ts";
import { isRecord } from "../runtime/values.ts";

type Samples = Iterable<TimedInputs> | AsyncIterable<TimedInputs>;

export interface VerilogOptions extends Omit<ReadOptions, "batch"> {
  /** Real inputs, in order of time: the first half calibrates, and the second judges. */
  readonly data?: Samples | ((inputs: readonly TensorInfo[]) => Samples);
  /** In place of `data`: the least and the greatest value of any input. Trees need neither. */
  readonly range?: readonly [number, number];
  /** The outputs to keep. By default, all. */
  readonly outputs?: readonly string[];
  /** How many products of a layer share a multiplier, and so the cycles between samples. */
  readonly reuse?: number;
  /** The greatest error of a design that may be saved, as for `quantize`. By default 0.05, which is 5%. */
  readonly maxError?: number;
  /** What the modules' and files' names begin with. */
  readonly name?: string;
}

const RULES: Record<Exclude<keyof VerilogOptions, keyof ReadOptions>, Rule> = {
  data: {
    expected: "a list of samples",
    accepts: (value) =>
      typeof value === "function" || Symbol.iterator in Object(value) || Symbol.asyncIterator in Object(value),
  },
  range: {
    expected: "two numbers, the least value first",
    accepts: (value) =>
      Array.isArray(value) && value.length === 2 && value.every(Number.isFinite) && value[0] < value[1],
  },
  outputs: { expected: "a list of the names of outputs", accepts: (value) => Array.isArray(value) && value.length > 0 },
  reuse: COUNT,
  maxError: {
    expected: "a share above 0, where 0.01 is 1%",
    accepts: (value) => typeof value === "number" && value > 0,
  },
  name: {
    expected: "a letter, then letters, digits or _",
    accepts: (value) => typeof value === "string" && /^[a-z]\w{0,63}$/i.test(value),
  },
};

export function checked(options: VerilogOptions): VerilogOptions {
  if (!isRecord(options as unknown)) checkAgainst(RULES, options);
  const { shapes, constants, features, iterations, categories, ...own } = options;
  const [other] = Object.entries(own).find(([name, value]) => !(name in RULES) && value !== undefined) ?? [];
  if (other) throw new PretickError(`the option ${other} does not apply to Verilog`);
  const { data, range, outputs, reuse, maxError, name } = own;
  checkAgainst(RULES, { data, range, outputs, reuse, maxError, name });
  checkOptions({ shapes, constants, features, iterations, categories });
  if (data && range) throw new PretickError("give data or a range, not both");
  return options;
}
