// Prints or writes a model's outputs, one sample after another.
import { PretickError } from "../../base/errors.ts";
import { isFloat, type Shape, sizeOf, type TypedArray } from "../../base/tensor.ts";
import { formatterOf } from "../../data/numbers.ts";
import { type ByteSink, formatEnding, joinArrays, writeBytes, writeTable } from "../../data/write.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Arrays } from "../../runtime/ports.ts";
import { printable } from "../terminal.ts";
import { columnNames } from "./sample.ts";

/** Calls `emit` for each sample. The next sample overwrites the arrays. */
export type OutputSource = (emit: (arrays: Arrays) => void) => Promise<void>;
type Encoder = (tensors: readonly TensorInfo[], source: OutputSource, write: ByteSink) => Promise<void>;

const FLUSH_CHARS = 1 << 16;
const STACK_BYTES = 1 << 16;

/** What stands before each element of nested lists, and after the last. */
function bracketsOf(dims: Shape, separator: string): string[] {
  const nest = ([extent, ...inner]: Shape): string =>
    extent === undefined ? "#" : `[${Array<string>(extent).fill(nest(inner)).join(separator)}]`;
  return nest(dims).split("#");
}

/** JSON has no NaN or infinities, so they are written as strings. */
function sampleFormatter(tensors: readonly TensorInfo[], json: boolean): (arrays: Arrays) => string {
  const fields = tensors.map(({ name, dtype, dims }, i) => ({
    name,
    label: json ? `${i ? "," : "{"}${JSON.stringify(name)}:` : `${i ? "  " : ""}${printable(name)}: `,
    brackets: bracketsOf(dims, json ? "," : ", "),
    quotes: json && isFloat(dtype),
  }));
  return (arrays) => {
    let text = "";
    for (const { name, label, brackets, quotes } of fields) {
      const data = arrays[name];
      const format = formatterOf(data);
      text += label + brackets[0];
      for (let i = 0; i < data.length; i++) {
        const element = format(data[i] as number);
        text += (quotes && !Number.isFinite(data[i]) ? `"${element}"` : element) + brackets[i + 1];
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
      await source((arrays) => {
        if (isList && count === 1) text = `[\n${text}`;
        if (count > 0 && text.length >= FLUSH_CHARS) {
          write(text);
          text = "";
        }
        text += isList ? (count > 0 ? ",\n" : "") + format(arrays) : `${format(arrays)}\n`;
        count++;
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
    const stacks = tensors.map(({ name, dims }) => {
      const size = sizeOf(dims);
      return { name, size, perPart: Math.ceil(STACK_BYTES / (size || 1)), parts: [] as TypedArray[] };
    });
    let count = 0;
    await source((arrays) => {
      for (const { name, size, perPart, parts } of stacks) {
        const data = arrays[name];
        if (count % perPart === 0) parts.push(new (data.constructor as Float32ArrayConstructor)(perPart * size));
        parts[parts.length - 1].set(data as never, (count % perPart) * size);
      }
      count++;
    });
    const arrays = tensors.map(({ name, dtype, dims }, i) => {
      const data = joinArrays(dtype, stacks[i].parts).slice(0, count * stacks[i].size);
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
    source((arrays) => {
      let column = 0;
      for (const { name } of tensors) {
        const data = arrays[name];
        for (let i = 0; i < data.length; i++) writer.columns[column++][writer.row] = data[i];
      }
      writer.next();
    }),
  );
}
