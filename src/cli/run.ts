import { once } from "node:events";
import { PretickError } from "../base/errors.ts";
import { getOrAdd } from "../base/lists.ts";
import { Agreement, type Tolerance } from "../measure/agreement.ts";
import { sessionFeeder, streamFeeder, WholeInputs } from "../measure/feeding.ts";
import { openOnnxRuntime } from "../measure/onnxruntime.ts";
import type { Model } from "../runtime/model.ts";
import type { Arrays } from "../runtime/ports.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readEarlyInputs, readSampleBatches, readSamples } from "./data/read.ts";
import type { Sample } from "./data/sample.ts";
import type { CsvOptions } from "./data/table-samples.ts";
import { printOutputs, writeOutputs } from "./data/write.ts";
import { openModel, refuseForBundle } from "./open.ts";
import { formatCount, report, table } from "./terminal.ts";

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

export async function run(path: string, flags: RunFlags): Promise<boolean> {
  refuseForBundle(path, { against: flags.against });
  const model = await openModel(path, compileOptions(flags));
  const fixed = flags.set ? await readEarlyInputs(flags.set, model) : {};
  const feeder = model.explain().stream ? streamFeeder(model, fixed) : sessionFeeder(model);
  let reference: Reference | undefined;
  if (flags.expect) reference = fileReference(flags.expect, model);
  if (flags.against) reference = await onnxRuntimeReference(path, model, fixed);
  const agreements = new Map<string, Agreement>();
  let read = 0;
  let samples = 0;

  function feed(sample: Sample): Arrays | undefined {
    read++;
    try {
      return feeder.feed(sample);
    } catch (cause) {
      throw new PretickError(`${flags.input}, sample ${read}: ${(cause as Error).message}`, { cause });
    }
  }

  async function results(emit: (outputs: Arrays) => void): Promise<void> {
    for await (const batch of readSampleBatches(flags.input, feeder.takes, flags)) {
      for (const sample of batch) {
        const outputs = feed(sample);
        reference?.see?.(sample);
        if (!outputs) continue;
        samples++;
        if (reference) {
          for (const [name, expected] of Object.entries(await reference.next())) {
            getOrAdd(agreements, name, () => new Agreement(flags)).add(outputs[name], expected);
          }
        }
        emit(outputs);
      }
      if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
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
  const counted = `${formatCount(samples)} ${samples === 1 ? "sample" : "samples"}`;
  report({ samples, written, ...(reference && { passed, atol, rtol, checks }) }, flags.json, () => [
    written ? `wrote ${counted} to ${written}` : "",
    reference ? checkTable(checks) : "",
    reference ? `${passed ? "passed" : "FAILED"}: ${counted}, at atol ${atol} and rtol ${rtol}` : "",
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
