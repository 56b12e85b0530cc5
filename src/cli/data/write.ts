// Prints or writes a model's outputs, one sample after another.
import { PretickError } from "../../base/errors.ts";
import { isFloat, type Shape, sizeOf, type TypedArray } from "../../base/tensor.ts";
import { formatterOf } from "../../data/numbers.ts";
import { type ByteSink, formatEnding, joinArrays, writeBytes, writeTable } from "../../data/write.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Arrays } from "../../runtime/ports.ts";
import { printable } from "../terminal.ts";
import { columnNames } from "./sample.ts";

/** Takes the outputs of `count` samples, end to end. It keeps none of the arrays. */
export type Emit = (arrays: Arrays, count?: number) => void;
export type OutputSource = (emit: Emit) => Promise<void>;
type Encoder = (tensors: readonly TensorInfo[], source: OutputSource, write: ByteSink) => Promise<void>;

const FLUSH_CHARS = 1 << 16;

/** What stands before each element of nested lists, and after the last. */
function bracketsOf(dims: Shape, separator: string): string[] {
  const nest = ([extent, ...inner]: Shape): string =>
    extent === undefined ? "#" : `[${Array<string>(extent).fill(nest(inner)).join(separator)}]`;
  return nest(dims).split("#");
}

/** JSON has no NaN or infinities, so they are written as strings. */
function sampleFormatter(tensors: readonly TensorInfo[], json: boolean): (arrays: Arrays, sample: number) => string {
  const fields = tensors.map(({ name, dtype, dims }, i) => ({
    name,
    size: sizeOf(dims),
    label: json ? `${i ? "," : "{"}${JSON.stringify(name)}:` : `${i ? "  " : ""}${printable(name)}: `,
    brackets: bracketsOf(dims, json ? "," : ", "),
    quotes: json && isFloat(dtype),
  }));
  return (arrays, sample) => {
    let text = "";
    for (const { name, size, label, brackets, quotes } of fields) {
      const data = arrays[name];
      const format = formatterOf(data);
      text += label + brackets[0];
      for (let i = 0; i < size; i++) {
        const value = data[sample * size + i] as number;
        const element = format(value);
        text += (quotes && !Number.isFinite(value) ? `"${element}"` : element) + brackets[i + 1];
      }
    }
    return json ? `${text}}` : text;
  };
}

/** As `json`, one sample is an object and several are a list. */
const textEncoder =
  (form: "text" | "json" | "jsonl"): Encoder =>
  async (tensors, source, write) => {
    const format = sampleFormatter(tensors, form !== "text");
    const isList = form === "json";
    let text = "";
    let count = 0;
    try {
      await source((arrays, samples = 1) => {
        for (let sample = 0; sample < samples; sample++, count++) {
          if (isList && count === 1) text = `[\n${text}`;
          if (count > 0 && text.length >= FLUSH_CHARS) {
            write(text);
            text = "";
          }
          text += isList ? (count > 0 ? ",\n" : "") + format(arrays, sample) : `${format(arrays, sample)}\n`;
        }
      });
      if (isList) text += count === 1 ? "\n" : "\n]\n";
    } finally {
      write(text);
    }
  };

/** Several samples go along a new first axis. The header needs their number first, so all are held. */
const numpyEncoder =
  (named: boolean): Encoder =>
  async (tensors, source, write) => {
    if (!named && tensors.length !== 1) {
      throw new PretickError(`a .npy file holds one array, not ${tensors.length}: write .npz`);
    }
    const { encodeNpy, encodeNpz } = await import("../../data/numpy.ts");
    const parts = tensors.map((): TypedArray[] => []);
    let count = 0;
    await source((arrays, samples = 1) => {
      for (const [i, { name }] of tensors.entries()) parts[i].push(arrays[name].slice());
      count += samples;
    });
    const arrays = tensors.map(({ name, dtype, dims }, i) => {
      const data = joinArrays(dtype, parts[i]);
      return [name, { dims: count === 1 ? dims : [count, ...dims], data }] as const;
    });
    write(named ? encodeNpz(arrays) : encodeNpy(arrays[0][1]));
  };

/** The formats that keep a tensor's shape. The others are tables. */
const ENCODERS: Readonly<Record<string, Encoder>> = {
  ".json": textEncoder("json"),
  ".jsonl": textEncoder("jsonl"),
  ".npy": numpyEncoder(false),
  ".npz": numpyEncoder(true),
};

export const OUTPUT_ENDINGS = [...Object.keys(ENCODERS), ".csv", ".tsv", ".parquet", ".arrow", ".feather", ".gz"];

export const printOutputs = (tensors: readonly TensorInfo[], source: OutputSource, json = false): Promise<void> =>
  textEncoder(json ? "json" : "text")(tensors, source, (chunk) => process.stdout.write(chunk));

export function writeOutputs(path: string, tensors: readonly TensorInfo[], source: OutputSource): Promise<void> {
  const encode = ENCODERS[formatEnding(path)];
  if (encode) return writeBytes(path, (write) => encode(tensors, source, write));
  const fields = tensors.flatMap((tensor) => columnNames(tensor).map((name) => ({ name, type: tensor.dtype })));
  return writeTable(path, fields, (writer) =>
    source((arrays, samples = 1) => {
      const parts = tensors.map(({ name, dims }) => ({ data: arrays[name], size: sizeOf(dims) }));
      for (let sample = 0; sample < samples; sample++) {
        let column = 0;
        for (const { data, size } of parts)
          for (let i = 0; i < size; i++) writer.columns[column++][writer.row] = data[sample * size + i];
        writer.next();
      }
    }),
  );
}
