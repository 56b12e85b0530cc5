// Checks and times each streaming model of the zoo beside its peers, and prints a Markdown table.
import { Command } from "commander";
import { range } from "../src/base/lists.ts";
import type { TypedArray } from "../src/base/tensor.ts";
import { count, names, nonNegative } from "../src/cli/arguments.ts";
import { readArrivals } from "../src/cli/data/arrivals.ts";
import { type CompileOptions, compile, type Model } from "../src/index.ts";
import { Agreement } from "../src/measure/agreement.ts";
import { type Latency, measure, type Subject, subjectOf } from "../src/measure/latency.ts";
import { readyStream, timeArrivals, timeSustained, timeTicks } from "../src/measure/streams.ts";
import { findModels, streamOptions, type ZooModel } from "./models.ts";
import { installPeers, timeNativePeers } from "./peers.ts";
import { type Column, markdownTable, micros, ratio } from "./table.ts";

const command = new Command("npm run bench:streams --")
  .argument("[models...]", "names in the zoo, or folders that hold a model or several; default: the whole zoo")
  .option("--no-peers", "time Pretick alone")
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 1)
  .option("--threads <count>", "for Pretick", count)
  .option("--arrivals <file>", "also time from recorded arrivals: each line starts with nanoseconds")
  .option("--disable <passes>", "switch passes off", names)
  .parse();
const { peers, seconds, arrivals, ...options } = command.opts<
  { peers: boolean; seconds: number; arrivals?: string } & CompileOptions
>();

/** The stored runs are consecutive ticks. */
function checkTicks(model: Model, { runs }: ZooModel): void {
  const stream = model.createStream<TypedArray>();
  const agreement = new Agreement({ atol: 3e-5, rtol: 3e-5 });
  const rows = Math.max(1, model.explain().stream?.windowRows ?? 0);
  for (const [i, { inputs, outputs }] of runs.entries()) {
    const stored = (name: string): TypedArray => inputs[model.inputs.findIndex((input) => input.name === name)];
    stream.set(Object.fromEntries(stream.takes.early.map(({ name }) => [name, stored(name)])));
    for (const row of range(rows).slice(i === 0 ? 0 : -1))
      stream.tick(
        Object.fromEntries(
          Object.entries(stream.inputs).map(([name, { length }]) => [
            name,
            stored(name).subarray(row * length, (row + 1) * length),
          ]),
        ),
      );
    for (const [k, { name }] of model.outputs.entries()) agreement.add(stream.outputs[name], outputs[k]);
  }
  if (agreement.failures > 0)
    throw new Error(`${agreement.failures} output values are wrong, by up to ${agreement.largestError}`);
}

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
  readonly queued?: Latency;
}

const program = peers ? installPeers() : undefined;
const recorded = arrivals ? await readArrivals(arrivals) : undefined;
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
    queued: recorded && timeArrivals(ready, recorded, 3 * seconds),
  };
  model.dispose();
  const peer = Math.min(...(program ? timeNativePeers(program, entry.path, seconds) : []).map(({ p50 }) => p50));
  results.push({ name: entry.name, peer, ...ours });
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
  micros("from arrival", ({ queued }) => queued?.p50 ?? Number.NaN),
  micros("its p99", ({ queued }) => queued?.p99 ?? Number.NaN),
];
console.log(markdownTable(results, columns, options));
