// Reads a model's samples from a file of any format.
import { PretickError } from "../../base/errors.ts";
import type { Scalar } from "../../base/tensor.ts";
import { type JsonLine, readJsonLines } from "../../data/json.ts";
import { located } from "../../data/place.ts";
import { parsePythonJson } from "../../data/python-json.ts";
import { readWhole } from "../../data/unpack.ts";
import { formatEnding } from "../../data/write.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Model } from "../../runtime/model.ts";
import { isRecord } from "../../runtime/values.ts";
import { samplesOf } from "./json.ts";
import { countSamples, type Sample, type SampleBatch, soleArray, splitSamples } from "./sample.ts";
import { type CsvOptions, readTableSamples } from "./table-samples.ts";

type Reader = (path: string, tensors: readonly TensorInfo[], options: CsvOptions) => AsyncIterable<SampleBatch>;

const readJsonSamples: Reader = async function* (path, tensors) {
  yield samplesOf(parsePythonJson((await readWhole(path)).toString()), tensors);
};

const readJsonLineSamples: Reader = async function* (path, tensors, options) {
  function* samplesIn(lines: readonly JsonLine[]): Generator<Sample> {
    for (const { line, value } of lines) {
      try {
        yield* samplesOf(value, tensors);
      } catch (error) {
        throw located(error, `line ${line}`);
      }
    }
  }
  const isTableRow = (value: unknown): boolean =>
    isRecord(value) &&
    !Object.values(value).some(Array.isArray) &&
    Object.keys(value).some((key) => !tensors.some(({ name }) => name === key));
  let isFirst = true;
  for await (const lines of readJsonLines(path)) {
    if (isFirst && isTableRow(lines[0].value)) return yield* readTableSamples(path, tensors, options);
    isFirst = false;
    yield samplesIn(lines);
  }
};

const readNumpySamples: Reader = async function* (path, tensors) {
  const { openNumpyRows, readNumpy, UNNAMED } = await import("../../data/numpy.ts");
  const rows = tensors.length === 1 ? await openNumpyRows(path) : undefined;
  if (rows && countSamples(tensors[0], rows.dims) === rows.dims[0] && rows.dims[0] > 1) {
    for await (const block of rows.blocks()) yield splitSamples(soleArray(block, tensors), tensors);
    return;
  }
  const arrays = await readNumpy(path);
  const unnamed = arrays.size === 1 && arrays.get(UNNAMED);
  yield splitSamples(unnamed ? soleArray(unnamed, tensors) : arrays, tensors);
};

const TABLE_ENDINGS = [".csv", ".tsv", ".txt", ".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"];
const READERS: Readonly<Record<string, Reader>> = {
  ".json": readJsonSamples,
  ".jsonl": readJsonLineSamples,
  ".ndjson": readJsonLineSamples,
  ".npy": readNumpySamples,
  ".npz": readNumpySamples,
  ...Object.fromEntries(TABLE_ENDINGS.map((ending) => [ending, readTableSamples])),
};

/** A pipeline sets in its `data` what a command takes as a flag. */
export const withFlagNames = (message: string): string =>
  message
    .replaceAll("data.roles.symbol", "--symbol-column")
    .replace(
      /(?<= )data\.(decimal|dateOrder|timeColumn|symbol|exchange|ignore)\b/g,
      (_, key: string) => `--${key.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`)}`,
    );

/** The samples of `tensors` in a file, of which there is at least one. The next sample may overwrite the arrays. */
export async function* readSampleBatches(
  path: string,
  tensors: readonly TensorInfo[],
  options: CsvOptions = {},
): AsyncGenerator<SampleBatch> {
  const read = READERS[formatEnding(path)] ?? (/\.(gz|zst|zip)$/i.test(path) ? readTableSamples : undefined);
  if (!read) throw new PretickError(`${path}: the name must end in one of ${Object.keys(READERS).join(", ")}`);
  // Each parsing library has errors of its own, and all of them are about the file.
  const unreadable = (cause: unknown): PretickError =>
    new PretickError(`cannot read ${path}: ${withFlagNames((cause as Error).message)}`, { cause });
  let isEmpty = true;
  function* checked(samples: Iterable<Sample>): Generator<Sample> {
    try {
      for (const sample of samples) {
        isEmpty = false;
        yield sample;
      }
    } catch (cause) {
      throw unreadable(cause);
    }
  }
  try {
    for await (const samples of read(path, tensors, options)) {
      const { joined } = samples;
      if (joined?.count) isEmpty = false;
      yield { [Symbol.iterator]: () => checked(samples), joined };
    }
  } catch (cause) {
    throw unreadable(cause);
  }
  if (isEmpty) throw new PretickError(`${path} holds no samples`);
}

/** The same samples one at a time, each with arrays of its own. */
export async function* readSamples(
  path: string,
  tensors: readonly TensorInfo[],
  options: CsvOptions = {},
): AsyncGenerator<Sample, void> {
  for await (const samples of readSampleBatches(path, tensors, options)) {
    for (const sample of samples) {
      const copy = { ...sample };
      for (const name of Object.keys(copy)) copy[name] = (copy[name] as Scalar[]).slice();
      yield copy;
    }
  }
}

/** The values that `--set` gives. */
export async function readEarlyInputs(path: string, model: Model): Promise<Sample> {
  const roles = model.explain().stream?.roles ?? {};
  const early = model.inputs.filter(({ name }) => roles[name]?.kind === "early");
  if (early.length === 0) throw new PretickError("--set gives values to early inputs: name them with --early");
  const samples = readSamples(path, early, { partial: true });
  const { value } = await samples.next();
  if (!value || !(await samples.next()).done)
    throw new PretickError(`${path} must hold one value of each early input; those that change go with the rows`);
  return value;
}
