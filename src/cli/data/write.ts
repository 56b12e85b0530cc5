import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { replaceFile } from "../../runtime/files.ts";
import type { TensorInfo } from "../../runtime/manifest.ts";
import type { Arrays } from "../../runtime/ports.ts";
import { printable } from "../terminal.ts";
import { encodeCsv } from "./csv.ts";
import { formatElements, formatJson, nest } from "./json.ts";
import { encodeNpy, encodeNpz } from "./numpy.ts";
import { byExtension } from "./read.ts";

/** The next result overwrites the arrays, so an encoder takes what it needs at once. */
type Encoder = (tensors: readonly TensorInfo[], results: AsyncIterable<Arrays>) => AsyncIterable<string | Uint8Array>;

/** An object for one sample, a list of them for several. */
const encodeJson: Encoder = async function* (tensors, results) {
  let held = "";
  let count = 0;
  for await (const arrays of results) {
    if (count++ > 0) yield `${count === 2 ? "[\n" : ""}${held},\n`;
    held = formatJson(tensors, arrays);
  }
  yield count === 1 ? `${held}\n` : `${held}\n]\n`;
};

const encodeJsonLines: Encoder = async function* (tensors, results) {
  for await (const arrays of results) yield `${formatJson(tensors, arrays)}\n`;
};

const encodeText: Encoder = async function* (tensors, results) {
  for await (const arrays of results) {
    const fields = tensors.map(
      ({ name, dims }) => `${printable(name)}: ${nest(formatElements(arrays[name]), dims, ", ")}`,
    );
    yield `${fields.join("  ")}\n`;
  }
};

const ENCODERS: Readonly<Record<string, Encoder>> = {
  ".json": encodeJson,
  ".jsonl": encodeJsonLines,
  ".npy": encodeNpy,
  ".npz": encodeNpz,
  ".csv": encodeCsv,
};

export const OUTPUT_ENDINGS = Object.keys(ENCODERS);

export async function printOutputs(
  tensors: readonly TensorInfo[],
  results: AsyncIterable<Arrays>,
  json = false,
): Promise<void> {
  for await (const chunk of (json ? encodeJson : encodeText)(tensors, results)) {
    if (!process.stdout.write(chunk)) await once(process.stdout, "drain");
  }
}

/** The file appears whole, or stays as it was. */
export async function writeOutputs(
  path: string,
  tensors: readonly TensorInfo[],
  results: AsyncIterable<Arrays>,
): Promise<void> {
  const encode = byExtension(path, ENCODERS);
  await replaceFile(path, async (draft) => {
    const file = createWriteStream(draft, { flush: true });
    await once(file, "open");
    await pipeline(encode(tensors, results), file);
  });
}
