import { PretickError } from "../../base/errors.ts";
import { readLineBlocks } from "../../data/unpack.ts";
import { MAX_ARRIVALS } from "../../timing/arrivals.ts";

/** Microseconds since the first line, from a file in which each line starts with a time in whole nanoseconds. */
export async function readArrivals(path: string): Promise<number[]> {
  const times: number[] = [];
  let first: bigint | undefined;
  let line = 0;
  try {
    for await (const block of readLineBlocks(path))
      for (const text of block.slice(0, -1).split("\n")) {
        line++;
        const [, digits] = /^\W*(\d+)(?![\d.])/.exec(text) ?? [];
        // Blank lines are skipped anywhere, and a title or header before the first time.
        if (digits === undefined && (!/\w/.test(text) || (first === undefined && !/^\W*\d/.test(text)))) continue;
        if (digits === undefined)
          throw new PretickError(`line ${line} does not start with a time in whole nanoseconds`);
        first ??= BigInt(digits);
        if (times.push(Number(BigInt(digits) - first) / 1000) === MAX_ARRIVALS) return times;
      }
  } catch (cause) {
    throw new PretickError(`cannot read ${path}: ${(cause as Error).message}`, { cause });
  }
  if (times.length === 0) throw new PretickError(`${path} holds no arrival times`);
  return times;
}
