// Checks and times each streaming model of the zoo beside its peers, and prints a Markdown table.
import { Command, Option } from "commander";
import type { TypedArray } from "../src/base/tensor.ts";
import { count, names, nonNegative } from "../src/cli/arguments.ts";
import { type CompileOptions, compile, type Model } from "../src/index.ts";
import { type Latency, measure, type Subject, subjectOf } from "../src/timing/latency.ts";
import { readyStream, timeSustained, timeTicks } from "../src/timing/streams.ts";
import { type BurstSettings, benchBursts } from "./bursts.ts";
import { findModels, streamOptions } from "./models.ts";
import { bestMedian, installPeers, timeNativePeers } from "./peers.ts";
import { type Column, markdownTable, micros, ratio } from "./table.ts";
import { checkTicks } from "./ticks.ts";

const command = new Command("npm run bench:streams --")
  .argument(
    "[models...]",
    "names in the zoo, or folders that hold a model or several; default: the zoo, or with --bursts the README's",
  )
  .option("--no-peers", "time Pretick alone")
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 1)
  .option("--threads <count>", "for Pretick", count)
  .option("--disable <passes>", "switch passes off", names)
  .option("--json", "print the results as JSON")
  .optionsGroup("Latency from arrival:")
  .option("--bursts", "time from each row's recorded arrival to its answer")
  .addOption(
    new Option("--arrivals <file>", "lines that start with nanoseconds; may be repeated; default: Binance's recordings")
      .argParser((file, files: string[] = []) => [...files, file])
      .implies({ bursts: true }),
  )
  .option("--rows <count>", "how many to take from the middle of each recording", count, 3000)
  .option("--from <row>", "take them from this row on instead", count)
  .option("--peer-times <file>", "reuse the peers' medians in this JSON file, and add those that it lacks")
  .parse();
const settings = command.opts<BurstSettings & { bursts?: boolean }>();
const { peers, seconds, threads, disable } = settings;
const options = { threads, disable };

/** A session answers the same ticks only if its caller feeds each state back. */
function sessionWithState(model: Model, state: CompileOptions["state"] = {}): Subject {
  const session = model.createSession<TypedArray>();
  const pairs = Object.entries(state).map(([input, output]) => [session.inputs[input], session.outputs[output]]);
  return {
    inputs: subjectOf(model, session).inputs.filter(({ name }) => !(name in state)),
    run() {
      session.run();
      for (let i = 0; i < pairs.length; i++) pairs[i][0].set(pairs[i][1] as never);
      return undefined;
    },
  };
}

interface Result extends Record<"session" | "tick" | "spaced" | "sustained", Latency> {
  readonly name: string;
  readonly peer: number;
  readonly fedBack?: Latency;
}

async function timeModels(): Promise<Result[]> {
  const results: Result[] = [];
  for (const entry of findModels(command.args)) {
    const streaming = streamOptions(entry);
    if (!streaming) continue;
    const model = await compile(entry.path, { ...options, ...streaming });
    checkTicks(model, entry);
    const ready = readyStream(model);
    const ours = {
      session: await measure(subjectOf(model), { seconds }),
      fedBack: streaming.state && (await measure(sessionWithState(model, streaming.state), { seconds })),
      tick: await timeTicks(ready, { seconds }),
      spaced: await timeTicks(ready, { seconds, gapMicros: 1000 }),
      sustained: await timeSustained(ready, { seconds }),
    };
    model.dispose();
    const peer = bestMedian(peers ? timeNativePeers(installPeers(), entry.path, seconds) : []);
    results.push({ name: entry.name, peer, ...ours });
  }
  return results;
}

const columns: Column<Result>[] = [
  micros("best peer", ({ peer }) => peer),
  micros("session", ({ session }) => session.p50),
  micros("with state fed back", ({ fedBack }) => fedBack?.p50 ?? Number.NaN),
  micros("tick", ({ tick }) => tick.p50),
  ratio("vs peer", ({ peer, tick }) => peer / tick.p50),
  micros("tick p99", ({ tick }) => tick.p99),
  micros("tick after 1 ms asleep", ({ spaced }) => spaced.p50),
  micros("prepare + tick", ({ sustained }) => sustained.p50),
  ratio("vs peer", ({ peer, sustained }) => peer / sustained.p50),
];

if (settings.bursts) await benchBursts(command.args, settings);
else {
  const results = await timeModels();
  console.log(settings.json ? JSON.stringify(results) : markdownTable(results, columns, options));
}
