// The recordings of a pipeline's `symbols`.

import { unique } from "../../../base/lists.ts";
import { located, requireReadable } from "../../../data/place.ts";
import type { Feed } from "../../market.ts";
import { forSymbol, type PipelineConfig } from "../../pipeline/config.ts";
import { areNodeRecordings, nodeRecordingFeeds } from "../node-recording/player.ts";
import { exchangeOf, headOf } from "../recording.ts";
import { RecordingArguments } from "../recording-arguments.ts";
import { groupFeeds, type Turns } from "./group.ts";
import { interleaved } from "./interleaved.ts";
import { Router } from "./routed.ts";

/** A feed for each of `symbols`, which are some of the file's. All must be played together. */
export async function symbolRecordings(
  config: PipelineConfig,
  symbols: readonly string[],
  args: readonly string[],
  turns: Turns,
): Promise<Feed[]> {
  if (areNodeRecordings(args)) return nodeRecordingFeeds(args, symbols);
  const given = new RecordingArguments(config, args);
  const feeds = symbols.map((symbol) => given.feedOf(forSymbol(config, symbol), symbol));
  const paths = given.shared;
  if (paths.length === args.length && Object.keys(config.instruments ?? {}).length < 2) {
    for (const path of paths) requireReadable(path);
    const read = (path: string) =>
      headOf(path)
        .then(exchangeOf)
        .catch((error: unknown) => Promise.reject(located(error, path)));
    const [exchange, ...others] = unique(await Promise.all(paths.map(read)));
    if (exchange && others.length === 0)
      return groupFeeds(symbols.length, (members) => new Router(exchange, symbols, members).play(paths, turns));
  }
  return interleaved(feeds, turns);
}
