// Binary differences between bundles.
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { ALIGNMENT } from "../base/machine.ts";

/** What is compared at a time. All parts of a bundle are aligned, so whatever moves does so by whole blocks. */
const BLOCK = ALIGNMENT;
/** The base is indexed by every so many blocks, and a match grows from there in both directions. */
const INDEX_EVERY = 8;
const HEADER = 12;

const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/**
 * What turns `base` into `target`. Deflated, it is a list of steps: three uint32 (how many new bytes follow, then the
 * offset and the length of a stretch of the base to put after them), and those bytes.
 */
export function makeDelta(baseBytes: Uint8Array, targetBytes: Uint8Array): Buffer {
  const base = bufferOf(baseBytes);
  const target = bufferOf(targetBytes);
  const blockAt = (bytes: Buffer, at: number): string => bytes.toString("latin1", at, at + BLOCK);
  const index = new Map<string, number>();
  for (let at = 0; at + BLOCK <= base.length; at += BLOCK * INDEX_EVERY) index.set(blockAt(base, at), at);
  const same = (from: number, at: number): boolean =>
    from >= 0 &&
    from + BLOCK <= base.length &&
    at + BLOCK <= target.length &&
    base.compare(target, at, at + BLOCK, from, from + BLOCK) === 0;

  const steps: Buffer[] = [];
  let done = 0;
  const step = (start: number, from: number, length: number): void => {
    steps.push(Buffer.from(Uint32Array.of(start - done, from, length).buffer), target.subarray(done, start));
    done = start + length;
  };
  for (let at = 0; at < target.length; at = Math.max(at + BLOCK, done)) {
    const from = index.get(blockAt(target, at));
    if (from === undefined) continue;
    let [before, after] = [0, BLOCK];
    while (at - before > done && same(from - before - BLOCK, at - before - BLOCK)) before += BLOCK;
    while (same(from + after, at + after)) after += BLOCK;
    step(at - before, from - before, before + after);
  }
  step(target.length, 0, 0);
  return deflateRawSync(Buffer.concat(steps));
}

/** The caller checks the result's hash. */
export function applyDelta(base: Uint8Array, delta: Uint8Array, size: number): Buffer {
  const target = Buffer.alloc(size);
  try {
    const steps = inflateRawSync(delta, { maxOutputLength: 2 * size + HEADER });
    for (let [at, done] = [0, 0]; at < steps.length; ) {
      const [fresh, from, length] = [0, 4, 8].map((field) => steps.readUInt32LE(at + field));
      target.set(steps.subarray(at + HEADER, at + HEADER + fresh), done);
      target.set(base.subarray(from, from + length), done + fresh);
      [at, done] = [at + HEADER + fresh, done + fresh + length];
    }
  } catch (cause) {
    throw new PretickError("the delta between two bundles is damaged", { cause });
  }
  return target;
}
