// What a node's record says of its recordings.
import { join } from "node:path";
import { z } from "zod";
import { validate } from "../../base/json-file.ts";
import { getOrAdd } from "../../base/lists.ts";
import { requireReadable } from "../../data/place.ts";
import { readLineBlocks } from "../../data/unpack.ts";
import { DIGESTS, type DigestedStretch } from "./digest.ts";

const ENTRY = z.object({
  format: z.literal(1),
  pipeline: z.string(),
  event: z.string(),
  recording: z.string(),
  file: z.string().optional(),
  reason: z.string().optional(),
});

/** One pipeline, from a start of the node to its end. */
export interface RecordedRun {
  readonly files: string[];
  /** By the symbol's place. */
  readonly stretches: Map<number, DigestedStretch[]>;
  /** The node wrote its last line, and closed the file. */
  isClosed: boolean;
  /** Why the recording lacks something, if the node knew that. */
  loss: string | undefined;
}

export const emptyRun = (): RecordedRun => ({ files: [], stretches: new Map(), isClosed: false, loss: undefined });

/** By pipeline, and then by run. */
export async function readRecordedRuns(dir: string): Promise<Map<string, Map<string, RecordedRun>>> {
  const path = join(dir, "record.jsonl");
  const pipelines = new Map<string, Map<string, RecordedRun>>();
  let number = 0;
  requireReadable(path);
  for await (const block of readLineBlocks(path))
    for (const line of block.slice(0, -1).split("\n")) {
      number++;
      const written = line.includes('"recording":') ? parseUnlessTorn(line) : undefined;
      if (written === undefined) continue;
      const { pipeline, event, recording, file, reason } = validate(ENTRY, written, `${path}: line ${number}`);
      const runs = getOrAdd(pipelines, pipeline, () => new Map<string, RecordedRun>());
      const run = getOrAdd(runs, recording, emptyRun);
      if (file !== undefined) run.files.push(file);
      if (event === "recorded") run.isClosed = true;
      if (event === "recording-hole") run.loss ??= "the recording has a hole";
      if (event === "recording-stopped") run.loss ??= `the recording stopped: ${reason}`;
      if (event !== "digests") continue;
      for (const stretch of validate(DIGESTS, written, `${path}: line ${number}`).stretches)
        getOrAdd(run.stretches, stretch[0], () => []).push(stretch);
    }
  return pipelines;
}

/** A crash can leave half a line. Its ticks then count as not compared. */
function parseUnlessTorn(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
