import { existsSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { crc32 } from "node:zlib";
import { z } from "zod";
import { parseJson } from "../base/json-file.ts";
import { rawBytes } from "../base/tensor.ts";
import { at, check } from "../formats/checks.ts";
import { reading, replaceFile } from "../runtime/files.ts";
import type { RunState } from "./run.ts";

// The magic; the version, the header's length and the CRC-32 of the rest, as 32-bit words; the JSON header; the arrays.
const MAGIC = Buffer.from("pretick checkpoint\n\0");
const VERSION = 1;
const WORDS = { version: MAGIC.length, headerBytes: MAGIC.length + 4, checksum: MAGIC.length + 8 };
const HEADER_START = MAGIC.length + 12;

const EPOCH = z.object({ training: z.number(), validation: z.number() });
const HEADER = z.object({
  identity: z.string(),
  steps: z.int().nonnegative(),
  epochs: z.array(EPOCH),
  lossSum: z.number(),
  lengths: z.array(z.int().nonnegative()).length(5),
});

/** The mean losses of one epoch. */
export type Epoch = z.output<typeof EPOCH>;

export interface Checkpoint {
  /** A digest of the model, the data and the settings. */
  readonly identity: string;
  readonly run: RunState;
  readonly epochs: readonly Epoch[];
  /** Over the steps of the epoch that is under way. */
  readonly lossSum: number;
  /** The parameters that have done best on validation. */
  readonly best: Float32Array;
}

export async function writeCheckpoint(path: string, { run, best, ...rest }: Checkpoint): Promise<void> {
  const arrays = [run.parameters, run.first, run.second, run.anchor, best];
  const header = Buffer.from(
    JSON.stringify({ ...rest, steps: run.steps, lengths: arrays.map(({ length }) => length) }),
  );
  const bytes = Buffer.concat([MAGIC, Buffer.alloc(HEADER_START - MAGIC.length), header, ...arrays.map(rawBytes)]);
  bytes.writeUInt32LE(VERSION, WORDS.version);
  bytes.writeUInt32LE(header.length, WORDS.headerBytes);
  bytes.writeUInt32LE(crc32(bytes.subarray(HEADER_START)), WORDS.checksum);
  await replaceFile(path, (draft) => writeFile(draft, bytes, { flush: true }));
}

/** Undefined if there is no file. Anything but a checkpoint of this very run is refused, and so never overwritten. */
export function readCheckpoint(path: string, isOwn: (identity: string) => boolean): Checkpoint | undefined {
  if (!existsSync(path)) return undefined;
  const bytes = reading(path, () => readFileSync(path));
  return at(path, () => {
    check(
      bytes.length >= HEADER_START && MAGIC.equals(bytes.subarray(0, MAGIC.length)),
      "it is not a checkpoint; name another file",
    );
    const [version, headerBytes, checksum] = Object.values(WORDS).map((offset) => bytes.readUInt32LE(offset));
    check(version === VERSION, `it is a checkpoint of version ${version}, and this Pretick reads version ${VERSION}`);
    check(checksum === crc32(bytes.subarray(HEADER_START)), "the checkpoint is damaged; delete it to start again");
    let end = HEADER_START + headerBytes;
    const { steps, lengths, ...header } = parseJson(HEADER, bytes.toString("utf8", HEADER_START, end), "its header");
    check(
      isOwn(header.identity),
      "it is the checkpoint of another model, other data or other settings; name another file, or delete it to start again",
    );
    const [parameters, first, second, anchor, best] = lengths.map((length) => {
      const start = end;
      end += length * Float32Array.BYTES_PER_ELEMENT;
      return new Float32Array(new Uint8Array(bytes.subarray(start, end)).buffer);
    });
    return { ...header, best, run: { steps, parameters, first, second, anchor } };
  });
}
