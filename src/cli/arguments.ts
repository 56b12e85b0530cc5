import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../base/duration.ts";
import { INSTRUCTION_SETS, type InstructionSet } from "../base/machine.ts";
import type { Shape } from "../base/tensor.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { PERCENTILES, type Percentile } from "../timing/latency.ts";

/** The flags of every command that takes a model. */ import { showProgress } from "./terminal.ts";

export interface ModelFlags extends Pick<CompileOptions, "features" | "iterations" | "categories"> {
  readonly shape?: Readonly<Record<string, Shape>>;
  readonly window?: Readonly<Record<string, number>>;
  readonly state?: Readonly<Record<string, string>>;
  readonly early?: readonly string[];
  readonly threads?: number;
  readonly tune?: CompileOptions["tune"];
  readonly pin?: readonly number[];
  readonly disable?: readonly string[];
  readonly resident?: boolean;
  readonly backend?: CompileOptions["backend"];
  readonly instructionSet?: InstructionSet;
  readonly cache: boolean;
  readonly json?: boolean;
}

export interface LatencyBudget {
  readonly percentile: Percentile;
  readonly micros: number;
}

export function compileOptions(flags: ModelFlags): CompileOptions {
  const { shape, features, iterations, categories } = flags;
  const { window, state, early, threads, pin, disable, backend, instructionSet, resident, cache } = flags;
  return {
    shapes: shape,
    features,
    iterations,
    categories,
    window,
    state,
    early,
    threads,
    pin,
    disable,
    resident,
    backend,
    instructionSet,
    cache,
    ...(flags.tune && { tune: flags.tune, onProgress: showProgress }),
  };
}

function refuse(expected: string): never {
  throw new InvalidArgumentError(`Expected ${expected}.`);
}

export function names(text: string, earlier: readonly string[] | true = []): string[] {
  return [...(earlier === true ? [] : earlier), ...text.split(",").map((name) => name.trim())];
}

/** Reads a list of instruction sets, in which the `others` may stand too. */
export function targetsOr(...others: string[]): (text: string, earlier?: readonly string[]) => string[] {
  const known = [...Object.keys(INSTRUCTION_SETS), ...others];
  return (text, earlier) =>
    names(text, earlier).map((name) => (known.includes(name) ? name : refuse(`some of ${known.join(", ")}`)));
}

export const targets = targetsOr();

export function interval(text: string): number[] {
  const ends = names(text).map((end) => (end === "" ? NaN : Number(end)));
  return ends.length === 2 && ends[0] < ends[1] ? ends : refuse("the least and the greatest value, such as -4,4");
}

export function count(text: string): number {
  return /^[1-9]\d*$/.test(text) ? Number(text) : refuse("a whole number, 1 or more");
}

export const iterations = (text: string): number | "best" | "all" =>
  text === "best" || text === "all" ? text : count(text);

/** The compiler checks what the lists hold. */
export function categories(text: string): CompileOptions["categories"] {
  if (text === "values" || text === "codes") return text;
  try {
    return JSON.parse(text);
  } catch {
    return refuse('values, codes, or lists in JSON, such as {"side":["buy","sell"]}');
  }
}

export const counts = (text: string): number[] => names(text).map(count);

export function nonNegative(text: string): number {
  return text.trim() !== "" && Number(text) >= 0 ? Number(text) : refuse("a number, 0 or more");
}

export const nonNegatives = (text: string, earlier: readonly number[] = []): number[] => [
  ...earlier,
  ...names(text).map(nonNegative),
];

export function shape(text: string, earlier: ModelFlags["shape"]): ModelFlags["shape"] {
  const [, name, dims] = /^(.+)=\[?(\d+(?:[,x] ?\d+)*)\]?$/.exec(text) ?? refuse("a name and a shape: past=1,50,20");
  return { ...earlier, [name]: dims.split(/[,x]/).map(Number) };
}

/** Time is axis 1 unless it says otherwise, as in [batch, time, features]. */
export function windows(text: string, earlier: ModelFlags["window"]): ModelFlags["window"] {
  const pairs = names(text).map((item) => {
    const [, name = item, axis = "1"] = /^(.+)[=:](-?\d+)$/.exec(item) ?? [];
    return [name, Number(axis)];
  });
  return { ...earlier, ...Object.fromEntries(pairs) };
}

export function states(text: string, earlier: ModelFlags["state"]): ModelFlags["state"] {
  const pairs = names(text).map(
    (item) => /^(.+?)=(.+)$/.exec(item)?.slice(1) ?? refuse("an input and its output: h=h_next"),
  );
  return { ...earlier, ...Object.fromEntries(pairs) };
}

export const cpus = (text: string): number[] => names(text).map((cpu) => (cpu === "0" ? 0 : count(cpu)));

/** A share, as 1% or 0.01. */
export function share(text: string): number {
  const value = text.endsWith("%") ? Number(text.slice(0, -1)) / 100 : Number(text);
  return value > 0 && value < 1 ? value : refuse("a share above 0 and below 100%, such as 1% or 0.01");
}

/** The same, where none and all are allowed too. */
export const portion = (text: string): number => (/^0%?$/.test(text) ? 0 : /^(1|100%)$/.test(text) ? 1 : share(text));

export const shares = (text: string): number[] => (text === "none" ? [] : names(text).map(share));

export const positive = (text: string): number => (Number(text) > 0 ? Number(text) : refuse("a number above 0"));

export const port = (text: string): number =>
  /^\d{1,5}$/.test(text) && Number(text) < 2 ** 16 ? Number(text) : refuse("a port from 0 to 65535");

/** In microseconds. */
export function duration(text: string): number {
  return (parseDuration(text) ?? refuse("a time with its unit: 800ns, 50us, 1ms, 2s")) / 1000;
}

/** Seconds, or the path of a bundle. */
export const tuning = (text: string): number | string =>
  /^[\d.]+\s*[a-zµ]*$/i.test(text) && !text.endsWith(".ptk") ? duration(text) / 1e6 : text;

export function durationOption(flags: string, description: string, fallback: string): Option {
  return new Option(flags, description).argParser(duration).default(duration(fallback), fallback);
}

export function budgets(text: string, earlier: readonly LatencyBudget[] = []): LatencyBudget[] {
  const parsed = names(text).map((limit) => {
    const [, percentile, time] = /^(.*)=(.*)$/.exec(limit) ?? [];
    if (!Object.hasOwn(PERCENTILES, percentile)) refuse(`one of ${Object.keys(PERCENTILES).join(", ")}, as in p95=5ms`);
    return { percentile: percentile as Percentile, micros: duration(time) };
  });
  return [...earlier, ...parsed];
}

/** How far a target looks ahead. */
export type Horizon = { readonly rows: number } | { readonly nanos: number };
