import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type CompileOptions, compile, type Model } from "../src/index.ts";
import { Agreement } from "../src/measure/agreement.ts";
import { measureFloor } from "../src/measure/floor.ts";
import { timeOnnxRuntime } from "../src/measure/onnxruntime.ts";
import { type Latency, measure, subjectOf } from "../src/timing/latency.ts";
import type { ZooModel } from "./models.ts";
import { type PeerTime, timeNativePeers, timeTreePeers } from "./peers.ts";
import { timeOnnxRuntimeWeb } from "./web.ts";

export interface Settings extends Pick<CompileOptions, "backend" | "instructionSet" | "disable" | "threads"> {
  readonly seconds: number;
  readonly tune?: number;
  /** The program that times the native peers. Without it, Pretick runs alone. */
  readonly peers?: string;
  /** Whether to time onnxruntime-web. */
  readonly web?: boolean;
}

export interface Result {
  readonly name: string;
  readonly pretick: Latency;
  /** With more threads than one, if those were asked for. */
  readonly threaded?: Latency;
  readonly tuned?: Latency;
  /** The least that one core needs for its products and its weights, in native code. */
  readonly floorMicros?: number;
  readonly threadedFloorMicros?: number;
  readonly peers: readonly PeerTime[];
  readonly coldCompileMillis: number;
  readonly cachedCompileMillis: number;
  readonly sessionBytes: number;
}

const TOLERANCE = { atol: 3e-5, rtol: 3e-5 };

/** The speed of a wrong answer is worth nothing. */
function checkOutputs(model: Model, { runs }: ZooModel): void {
  if (runs.length === 0) throw new Error("it has no test_data_set_0 to check the outputs against");
  const session = model.createSession();
  const agreement = new Agreement(TOLERANCE);
  for (const { inputs, outputs } of runs) {
    session.run(Object.fromEntries(model.inputs.map(({ name }, i) => [name, inputs[i]])));
    for (const [i, { name }] of model.outputs.entries()) agreement.add(session.outputs[name], outputs[i]);
  }
  const { failures, values, largestError } = agreement;
  if (failures > 0) throw new Error(`${failures} of ${values} output values are wrong, by up to ${largestError}`);
}

async function timeCompile(path: string, options: CompileOptions): Promise<{ model: Model; millis: number }> {
  const started = performance.now();
  const model = await compile(path, options);
  return { model, millis: performance.now() - started };
}

/** Compiles one model into an empty cache and then from it, checks it, and times it and its peers. */
export async function race(
  entry: ZooModel,
  { seconds, peers, web, backend, instructionSet, disable, threads, tune }: Settings,
): Promise<Result> {
  const cache = await mkdtemp(join(tmpdir(), "pretick-bench-"));
  try {
    const cold = await timeCompile(entry.path, { backend, instructionSet, disable, cache });
    cold.model.dispose();
    const { model, millis } = await timeCompile(entry.path, { backend, instructionSet, disable, cache });
    checkOutputs(model, entry);
    const pretick = await measure(subjectOf(model), { seconds });
    model.dispose();
    const timeWith = async (more: CompileOptions): Promise<Latency> => {
      const other = await compile(entry.path, { backend, instructionSet, disable, cache, ...more });
      checkOutputs(other, entry);
      return measure(subjectOf(other), { seconds }).finally(() => other.dispose());
    };
    const tuned = tune ? await timeWith({ tune }) : undefined;
    const threaded = threads ? await timeWith({ threads }) : undefined;
    const floorOn = async (cores?: number): Promise<number | undefined> =>
      peers && cores ? (await measureFloor({ ...model.explain(), threads: cores }, {})).micros : undefined;
    const [floorMicros, threadedFloorMicros] = [await floorOn(1), await floorOn(threads)];
    const times: PeerTime[] = [];
    if (peers) {
      times.push(...timeNativePeers(peers, entry.path, seconds));
      if (entry.booster) times.push(...timeTreePeers(entry.booster));
      const { p50, p99 } = await timeOnnxRuntime(entry.path, model.inputs, { seconds });
      times.push({ peer: "onnxruntime-node", p50, p99 });
    }
    if (web) times.push(await timeOnnxRuntimeWeb(entry.path, model.inputs, seconds));
    return {
      name: entry.name,
      pretick,
      threaded,
      tuned,
      floorMicros,
      threadedFloorMicros,
      peers: times,
      coldCompileMillis: cold.millis,
      cachedCompileMillis: millis,
      sessionBytes: model.explain().sessionBytes,
    };
  } finally {
    await rm(cache, { recursive: true });
  }
}
