import { once } from "node:events";
import { statSync } from "node:fs";
import { PretickError } from "../base/errors.ts";
import { getOrAdd } from "../base/lists.ts";
import { Agreement, type Tolerance } from "../measure/agreement.ts";
import { WholeInputs } from "../measure/feeding.ts";
import { openOnnxRuntime } from "../measure/onnxruntime.ts";
import type { Model } from "../runtime/model.ts";
import { Answerer, type Chunk, sliceRows } from "./answerer.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readEarlyInputs, readSampleBatches, readSamples } from "./data/read.ts";
import type { Sample } from "./data/sample.ts";
import type { CsvOptions } from "./data/table-samples.ts";
import { type Emit, printOutputs, writeOutputs } from "./data/write.ts";
import { openModel, refuseForBundle } from "./open.ts";
import { attempt } from "./paths/check.ts";
import { counted, formatCount, report, table } from "./terminal.ts";

interface RunFlags extends ModelFlags, CsvOptions, Tolerance {
  readonly input: string;
  readonly output?: string;
  readonly set?: string;
  readonly expect?: string;
  readonly against?: "onnxruntime";
}

/** The right outputs for each sample in turn. */
interface Reference {
  see?(sample: Sample): void;
  next(): Promise<Sample>;
  finish(): Promise<void>;
}

/** A smaller file is answered sooner than the code for blocks of rows is compiled. */
const LARGE_FILE_BYTES = 4 << 20;

export async function run(path: string, flags: RunFlags): Promise<boolean> {
  refuseForBundle(path, { against: flags.against });
  const isLarge = (attempt(() => statSync(flags.input).size) ?? 0) >= LARGE_FILE_BYTES;
  const model = await openModel(path, { ...compileOptions(flags), predict: isLarge && !flags.state });
  const fixed = flags.set ? await readEarlyInputs(flags.set, model) : {};
  const answerer = new Answerer(model, fixed);
  let reference: Reference | undefined;
  if (flags.expect) reference = fileReference(flags.expect, model);
  if (flags.against) reference = await onnxRuntimeReference(path, model, fixed);
  const agreements = new Map<string, Agreement>();
  let read = 0;
  let samples = 0;

  const atSample = (sample: number, why: string, cause: unknown): PretickError =>
    new PretickError(`${flags.input}, sample ${sample}: ${why}`, { cause });

  async function compare(against: Reference, { inputs, rows, outputs, answered }: Chunk): Promise<void> {
    for (let row = 0, answer = answered - rows; row < rows; row++, answer++) {
      against.see?.(sliceRows(answerer.takes, inputs, row, row + 1));
      if (answer < 0) continue;
      const actual = sliceRows(model.outputs, outputs, answer, answer + 1);
      for (const [name, expected] of Object.entries(await against.next()))
        getOrAdd(agreements, name, () => new Agreement(flags)).add(actual[name], expected);
    }
  }

  async function results(emit: Emit): Promise<void> {
    let added = 0;
    const add = (sample: Sample): void => {
      added++;
      try {
        answerer.add(sample);
      } catch (cause) {
        throw atSample(added, (cause as Error).message, cause);
      }
    };
    const take = async (chunk: Chunk): Promise<void> => {
      read += chunk.rows;
      samples += chunk.answered;
      if (reference) await compare(reference, chunk);
      emit(chunk.outputs, chunk.answered);
      if (chunk.failure) throw atSample(read + 1, chunk.failure.check, chunk.failure);
      if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
    };
    try {
      for await (const batch of readSampleBatches(flags.input, answerer.takes, flags)) {
        const { joined } = batch;
        if (joined) {
          for (let first = 0; first < joined.count; ) {
            first += answerer.addJoined(joined, first);
            if (answerer.isFull) await answerer.answer(take);
          }
          added += joined.count;
        } else {
          for (const sample of batch) {
            add(sample);
            if (answerer.isFull) await answerer.answer(take);
          }
        }
      }
    } finally {
      // The samples before a faulty one get their answers too.
      await answerer.answer(take);
    }
    if (samples === 0)
      throw new PretickError(
        `${flags.input} has ${read} rows, and the window needs ${model.explain().stream?.windowRows}`,
      );
    await reference?.finish();
  }

  if (flags.output) await writeOutputs(flags.output, model.outputs, results);
  else if (reference) await results(() => {});
  else {
    await printOutputs(model.outputs, results, flags.json);
    return true;
  }

  const checks = [...agreements].map(([output, agreement]) => ({ output, ...agreement }));
  const passed = checks.every(({ failures }) => failures === 0);
  const { output: written, atol, rtol } = flags;
  const all = counted(samples, "sample");
  report({ samples, written, ...(reference && { passed, atol, rtol, checks }) }, flags.json, () => [
    written ? `wrote ${all} to ${written}` : "",
    reference ? checkTable(checks) : "",
    reference ? `${passed ? "passed" : "FAILED"}: ${all}, at atol ${atol} and rtol ${rtol}` : "",
  ]);
  return passed;
}

function fileReference(path: string, model: Model): Reference {
  const samples = readSamples(path, model.outputs, { partial: true });
  const mismatch = (count: string): PretickError => new PretickError(`${path} has ${count} samples than the input`);
  return {
    async next() {
      const { done, value } = await samples.next();
      if (done) throw mismatch("fewer");
      return value;
    },
    async finish() {
      if (!(await samples.next()).done) throw mismatch("more");
    },
  };
}

async function onnxRuntimeReference(path: string, model: Model, fixed: Sample): Promise<Reference> {
  const runtime = await openOnnxRuntime(path, model.inputs);
  const whole = new WholeInputs(model, fixed);
  return {
    see: (sample) => whole.take(sample),
    async next() {
      for (const { name, data } of runtime.inputs) data.set(whole.arrays[name] as never);
      const tensors = await runtime.run();
      const outputs = Object.fromEntries(model.outputs.map(({ name }) => [name, tensors[name].data]));
      whole.carry(outputs);
      return outputs;
    },
    finish: () => runtime.release(),
  };
}

function checkTable(checks: readonly ({ output: string } & Omit<Agreement, "add">)[]): string {
  const rows = checks.map(({ output, largestError, failures, values, worst }) => [
    output,
    largestError.toExponential(1),
    `${formatCount(failures)} of ${formatCount(values)}`,
    worst
      ? `${worst.actual.toPrecision(7)} for ${worst.expected.toPrecision(7)} at [${worst.index}] of sample ${worst.sample + 1}`
      : "",
  ]);
  return table([["output", "largest error", "past tolerance", "where"], ...rows], "lrr");
}
