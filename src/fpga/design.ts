// `buildVerilog()`: from a model to a circuit, its report and its files.
import { PretickError } from "../base/errors.ts";
import { requireBatchAxis } from "../compiler/batch-axis.ts";
import { openModelFile } from "../compiler/source.ts";
import type { TimedInputs } from "../measure/feeding.ts";
import { findDecisions } from "../passes/fixed-point/decisions.ts";
import { type FixedRow, toFixedPoint } from "../passes/fixed-point/lower.ts";
import type { FixedPort } from "../passes/fixed-point/ports.ts";
import type { Fidelity } from "../quantize/fidelity.ts";
import { DEFAULT_MAX_ERROR } from "../quantize/precisions.ts";
import { gather } from "../quantize/quantize.ts";
import type { ModelSource } from "../runtime/files.ts";
import { FLAG_DIGIT, printBench, printMakefile, printVectors } from "../targets/verilog/bench.ts";
import { BANNER, type Circuit, printModule } from "../targets/verilog/module.ts";
import { decodeRow, encodeRow, fidelityOf, interpretRows, overflowed } from "./evaluate.ts";
import { type Resources, type Simulation, saveFiles, simulate, synthesize } from "./folder.ts";
import { checked, type VerilogOptions } from "./options.ts";
import { inInt8, readForCircuit } from "./prepare.ts";
import { clippedRanges, extremeRows, isFiniteRow, madeUpRows, rowOf, tensorsOf } from "./samples.ts";

export interface VerilogReport extends Circuit, Fidelity {
  readonly inputs: readonly FixedPort[];
  readonly outputs: readonly FixedPort[];
  /** The share of the held-out samples that set the overflow flag. They count in the error too. */
  readonly overflows: number;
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
  /** Exactly what the hardware answers, by the interpreter. A sample that sets its overflow flag is an error. */
  run(samples: readonly TimedInputs[]): Record<string, readonly number[]>[];
  /** Writes the Verilog, its test bench and vectors, a description of the ports, and a Makefile. Refuses above `maxError`. */
  save(folder: string): Promise<SavedDesign>;
}

const FORMAT_VERSION = 1;
const SAMPLES = { least: 16, calibration: 2000, heldOut: 500, vectors: 224 };

/** At most `count` of the rows, evenly spaced. */
const thinned = (rows: readonly FixedRow[], count: number): FixedRow[] =>
  rows.filter((_, i) => i % Math.ceil(rows.length / count) === 0);

export async function buildVerilog(source: ModelSource, options: VerilogOptions = {}): Promise<Design> {
  const {
    data,
    range,
    outputs,
    reuse = 1,
    maxError = DEFAULT_MAX_ERROR,
    name = "model",
    ...reading
  } = checked(options);
  const file = openModelFile(source);
  if (data) await requireBatchAxis(file, { ...reading, cache: false });
  const model = readForCircuit(file, reading, outputs);
  const forests = findDecisions(model);

  // Only trees have a meaning for NaN.
  const isUsable = (row: FixedRow): boolean => forests.size > 0 || isFiniteRow(row);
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

  const fixed = toFixedPoint(await inInt8(model, calibration), forests, calibration, clippedRanges(model));
  const { text, circuit } = printModule(name, fixed, reuse);
  const extremes = extremeRows(fixed.inputs);
  const asked = [...extremes, ...heldOut.map((row) => encodeRow(fixed, row))];
  const answered = interpretRows(fixed.graph, asked);
  const judged = answered.slice(extremes.length);
  const report = {
    ...circuit,
    ...fidelityOf(
      model,
      heldOut,
      judged.map((row) => decodeRow(fixed, row)),
    ),
    overflows: judged.filter((row) => overflowed(fixed, row)).length / judged.length,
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
    [`${name}_outputs.hex`, printVectors([...fixed.outputs, FLAG_DIGIT], answered.slice(0, vectors))],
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
      const first = answers.findIndex((row) => overflowed(fixed, row));
      if (first >= 0) {
        throw new PretickError(
          `sample ${first} overflows the circuit, since it lies far outside the calibrated range: build with data that has such samples in its first half, or with a wider range`,
        );
      }
      return answers.map((row) =>
        Object.fromEntries(decodeRow(fixed, row).map((values, i) => [model.outputNames[i], values])),
      );
    },
    async save(folder) {
      if (report.error > maxError) {
        throw new PretickError(
          `the circuit's error, ${report.error.toPrecision(2)}, is above maxError, ${maxError}, so nothing was written`,
        );
      }
      await saveFiles(folder, files);
      return { files: [...files.keys()], simulate: () => simulate(folder), synthesize: () => synthesize(folder) };
    },
  };
}
