import type { DataOptions } from "../../data/table.ts";
import type { Feed } from "../market.ts";
import type { ReadingListener } from "./file-reading.ts";
import { playRecordings } from "./recording.ts";

/** Plays files one after another, each in the format that its content shows, as fast as they can be read. */
export function recordedFeed(paths: readonly string[], options: DataOptions = {}, onReading?: ReadingListener): Feed {
  return async (market, onTick) => {
    await playRecordings(paths, options, market, onTick, { onReading });
  };
}
