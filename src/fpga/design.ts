import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import type { Sample } from "../bench/feeding.ts";
import { checkOptions, type ReadOptions } from "../compiler/options.ts";
import { validate } from "../market/json-file.ts";
import { findDecisions } from "../passes/fixed-point/decisions.ts";
import { type Row, toFixedPoint } from "../passes/fixed-point/lower.ts";
import type { Port } from "../passes/fixed-point/ports.ts";
import type { Fidelity } from "../quantize/fidelity.ts";
import { gather } from "../quantize/quantize.ts";
import type { ModelSource } from "../runtime/files.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { printBench, printMakefile, printVectors } from "../targets/verilog/bench.ts";
import { BANNER, type Circuit, printModule } from "../targets/verilog/module.ts";
import { decodeRow, encodeRow, fidelityOf, interpretRows } from "./evaluate.ts";
import { type Resources, type Simulation, saveFiles, simulate, synthesize } from "./folder.ts";
import { inInt8, readForCircuit } from "./prepare.ts";
import { extremeRows, isFiniteRow, madeUpRows, rowOf, tensorsOf } from "./samples.ts";

type Samples = Iterable<Sample> | AsyncIterable<Sample>;

export interface VerilogOptions extends Omit<ReadOptions, "batch"> {
  /** Real inputs, in order of time: the first half calibrates, and the second judges. */
  readonly data?: Samples | ((inputs: readonly TensorInfo[]) => Samples);
  /** In place of `data`: the least and the greatest value of any input. Trees need neither. */
  readonly range?: readonly [number, number];
  /** The outputs to keep. By default, all. */
  readonly outputs?: readonly string[];
  /** How many products of a layer share a multiplier, and so the cycles between samples. */
  readonly reuse?: number;
  /** What the modules' and files' names begin with. */
  readonly name?: string;
}

export interface VerilogReport extends Circuit, Fidelity {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** `madeUp` if there was no data, so that the errors are not those on real inputs. */
  readonly samples: { readonly calibration: number; readonly heldOut: number; readonly madeUp: boolean };
}

export interface SavedDesign {
  readonly files: readonly string[];
  /** Runs `make test`. */
  simulate(): Promise<Simulation>;
  /** Runs `make synth`. */
  synthesize(): Promise<Resources>;
}

export interface Design {
  readonly report: VerilogReport;
  /** Exactly what the hardware answers, by the interpreter. */
  run(samples: readonly Sample[]): Record<string, readonly number[]>[];
  /** Writes the Verilog, its test bench and vectors, a description of the ports, and a Makefile. */
  save(folder: string): Promise<SavedDesign>;
}

const FORMAT_VERSION = 1;
const SAMPLES = { least: 16, calibration: 2000, heldOut: 500, vectors: 224 };

const isData = (data: unknown): boolean =>
  typeof data === "function" ||
  (typeof data === "object" && [Symbol.iterator, Symbol.asyncIterator].some((key) => key in Object(data)));

const OPTIONS = z
  .looseObject({
    data: z.custom<VerilogOptions["data"]>(isData, "expected a list of samples").optional(),
    range: z
      .tuple([z.number(), z.number()])
      .refine(([low, high]) => low < high, "expected the least value first")
      .optional(),
    outputs: z.array(z.string()).min(1).optional(),
    reuse: z.int().min(1).default(1),
    name: z
      .string()
      .regex(/^[a-z][a-z0-9_]{0,63}$/i, "expected a letter, then letters, digits or _")
      .default("model"),
  })
  .refine(({ data, range }) => !(data && range), "give data or a range, not both");

/** At most `count` of the rows, evenly spaced. */
const thinned = (rows: readonly Row[], count: number): Row[] =>
  rows.filter((_, i) => i % Math.ceil(rows.length / count) === 0);

export async function buildVerilog(source: ModelSource, options: VerilogOptions = {}): Promise<Design> {
  const { data, range, outputs, reuse, name, ...reading } = validate(OPTIONS, options, "the Verilog options");
  const { shapes, constants, features, iterations, ...others } = reading as ReadOptions;
  const [other] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (other) throw new PretickError(`the option ${other} does not apply to Verilog`);
  checkOptions({ shapes, constants, features, iterations });
  const model = readForCircuit(source, { shapes, constants, features, iterations }, outputs);
  const forests = findDecisions(model);

  // Only trees have a meaning for NaN.
  const isUsable = (row: Row): boolean => forests.size > 0 || isFiniteRow(row);
  const given = data && (await gather(typeof data === "function" ? data(tensorsOf(model)) : data));
  const rows = given
    ? given.map((sample) => rowOf(model, sample)).filter(isUsable)
    : madeUpRows(model, forests, range && { low: range[0], high: range[1] });
  if (rows.length < SAMPLES.least) {
    throw new PretickError(
      `fixed point needs at least ${SAMPLES.least} finite samples, half to calibrate and half to check; there are ${rows.length}`,
    );
  }
  const calibration = thinned(rows.slice(0, rows.length >> 1), SAMPLES.calibration);
  if (given && calibration.every((row) => `${row}` === `${calibration[0]}`)) {
    throw new PretickError("the samples in the first half of the data are all the same, so they show no range");
  }
  const heldOut = thinned(rows.slice(rows.length >> 1), SAMPLES.heldOut);

  const fixed = toFixedPoint(await inInt8(model, calibration), forests, calibration);
  const { text, circuit } = printModule(name, fixed, reuse);
  const extremes = extremeRows(fixed.inputs);
  const asked = [...extremes, ...heldOut.map((row) => encodeRow(fixed, row))];
  const answered = interpretRows(fixed.graph, asked);
  const report = {
    ...circuit,
    ...fidelityOf(
      model,
      heldOut,
      answered.slice(extremes.length).map((row) => decodeRow(fixed, row)),
    ),
    samples: { calibration: calibration.length, heldOut: heldOut.length, madeUp: !given },
    inputs: fixed.inputs,
    outputs: fixed.outputs,
  };
  const vectors = Math.min(asked.length, extremes.length + SAMPLES.vectors);
  const files = new Map([
    [`${name}_axis.v`, text],
    [`${name}.json`, `${JSON.stringify({ about: BANNER, version: FORMAT_VERSION, ...report }, null, 2)}\n`],
    [`${name}_tb.v`, printBench(name, fixed, circuit, vectors)],
    [`${name}_inputs.hex`, printVectors(fixed.inputs, asked.slice(0, vectors))],
    [`${name}_outputs.hex`, printVectors(fixed.outputs, answered.slice(0, vectors))],
    ["Makefile", printMakefile(name)],
  ]);

  return {
    report,
    run(samples) {
      const own = samples.map((sample) => rowOf(model, sample));
      if (!own.every(isUsable)) throw new PretickError("a fixed-point input cannot hold NaN or infinity");
      const answers = interpretRows(
        fixed.graph,
        own.map((row) => encodeRow(fixed, row)),
      );
      return answers.map((row) =>
        Object.fromEntries(decodeRow(fixed, row).map((values, i) => [model.outputNames[i], values])),
      );
    },
    async save(folder) {
      await saveFiles(folder, files);
      return { files: [...files.keys()], simulate: () => simulate(folder), synthesize: () => synthesize(folder) };
    },
  };
}
