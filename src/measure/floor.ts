// A roofline bound: the least time that a model could take on this machine.
import { total } from "../base/lists.ts";
import type { Machine } from "../base/machine.ts";
import { chooseBackend } from "../compiler/backend.ts";
import { buildModel } from "../compiler/build.ts";
import { Cache, digest, entryName } from "../compiler/cache.ts";
import { fingerprint } from "../compiler/fingerprint.ts";
import type { BuildOptions } from "../compiler/options.ts";
import type { ModelGraph } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import type { Explanation, MemoryLevel } from "../runtime/model.ts";
import { percentile, randomNormal, subjectOf, timeCalls } from "../timing/latency.ts";

/** The least time that one core needs for a model's work, at the rates that plain matrix products reach on it. */
export interface Floor {
  readonly flopsPerSecond: number;
  /** From the level that the weights fit in. */
  readonly bytesPerSecond: number;
  readonly arithmeticMicros: number;
  readonly streamingMicros: number;
  readonly micros: number;
}

type Product = readonly [rows: number, depth: number, columns: number];

/** Costs only the call and the clock. */
const TRIVIAL: Product = [1, 1, 1];
/** Enough rows to reuse each weight, and few enough weights to stay near the core. */
const DENSE: Product = [192, 128, 192];
const STREAM_COLUMNS = 128;

/** One row times a matrix that is well inside `level`, and well past the level before. */
function streaming(level: MemoryLevel, { l1, l2, l3 }: Machine["caches"]): Product {
  const bytes = { l1: l1 / 2, l2: l2 / 2, l3: Math.min(l3 / 2, 8 * l2), memory: Math.min(2 * l3, 256 << 20) }[level];
  return [1, Math.ceil(bytes / 4 / STREAM_COLUMNS), STREAM_COLUMNS];
}

function productGraph([rows, depth, columns]: Product): ModelGraph {
  const ops = new Ops();
  const x = ops.input("x", "float32", [rows, depth]);
  const data = new Float32Array(depth * columns).map(randomNormal);
  const weights = ops.parameter("weights", { dtype: "float32", dims: [depth, columns], data });
  return { inputs: [x], outputs: [ops.matmul(x, weights)], outputNames: ["y"] };
}

/** The time of a product when nothing disturbs it, measured once per machine. */
async function probeMicros(product: Product, machine: Machine, options: BuildOptions): Promise<number> {
  const cache = await Cache.open(options.cache);
  const { toolchain } = await chooseBackend({ instructionSet: machine.instructionSet });
  const name = entryName(digest(JSON.stringify([product, machine]), fingerprint(toolchain)), "probe");
  const known = await cache?.read(name);
  if (known) return Number(known.toString());
  const model = await buildModel(productGraph(product), { instructionSet: machine.instructionSet, cache: false });
  const micros = percentile(await timeCalls(subjectOf(model), { seconds: 0.15 }), 0.1);
  model.dispose();
  await cache?.write(name, Buffer.from(String(micros)));
  return micros;
}

export async function measureFloor(explanation: Explanation, options: BuildOptions): Promise<Floor> {
  const { machine, flops, kernels, weightBytes, weightsFitIn } = explanation;
  const overhead = await probeMicros(TRIVIAL, machine, options);
  const multiplyAddsPerSecond = async (product: Product): Promise<number> => {
    const micros = await probeMicros(product, machine, options);
    // A coarse clock can put a short probe at or below the overhead.
    return (1e6 * product[0] * product[1] * product[2]) / Math.max(micros - overhead, micros / 4);
  };
  const flopsPerSecond = 2 * (await multiplyAddsPerSecond(DENSE));
  const bytesPerSecond = 4 * (await multiplyAddsPerSecond(streaming(weightsFitIn, machine.caches)));
  const arithmeticMicros = (1e6 * flops.compiled) / flopsPerSecond;
  // A row meets only a few of a deep tree's nodes.
  const bytesRead = Math.min(weightBytes, total(kernels.map(({ weightBytesRead }) => weightBytesRead)));
  const streamingMicros = (1e6 * bytesRead) / bytesPerSecond;
  const micros = Math.max(arithmeticMicros, streamingMicros);
  return { flopsPerSecond, bytesPerSecond, arithmeticMicros, streamingMicros, micros };
}
