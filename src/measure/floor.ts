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

/** The least time that a model's threads need for its work, at the rates that plain matrix products reach. */
export interface Floor {
  readonly flopsPerSecond: number;
  /** On average, over the levels that the weights come from. */
  readonly bytesPerSecond: number;
  readonly arithmeticMicros: number;
  readonly streamingMicros: number;
  /** The sum, over the kernels, of the longer of each one's two times. */
  readonly micros: number;
}

type Product = readonly [rows: number, depth: number, columns: number];

/** Costs only the call and the clock. */
const TRIVIAL: Product = [1, 1, 1];
/** Enough rows to reuse each weight, and few enough weights to stay near the core. */
const DENSE: Product = [192, 128, 192];
const STREAM_COLUMNS = 512;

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
async function probeMicros(
  product: Product,
  machine: Machine,
  threads: number,
  options: BuildOptions,
): Promise<number> {
  const cache = await Cache.open(options.cache);
  const { toolchain } = await chooseBackend({ instructionSet: machine.instructionSet });
  const name = entryName(digest(JSON.stringify([product, machine, threads]), fingerprint(toolchain)), "probe");
  const known = await cache?.read(name);
  if (known) return Number(known.toString());
  const model = await buildModel(productGraph(product), {
    instructionSet: machine.instructionSet,
    threads,
    cache: false,
  });
  const micros = percentile(await timeCalls(subjectOf(model), { seconds: 0.15 }), 0.1);
  model.dispose();
  await cache?.write(name, Buffer.from(String(micros)));
  return micros;
}

const LEVELS: readonly MemoryLevel[] = ["l1", "l2", "l3", "memory"];

/** How many bytes of weights that are read again and again come from each level, if each keeps all that it can. */
function bytesByLevel(bytes: number, { l1, l2, l3 }: Machine["caches"]): number[] {
  const ends = [0, l1, l2, Math.max(l2, l3), Infinity].map((end) => Math.min(end, bytes));
  return LEVELS.map((_, i) => ends[i + 1] - ends[i]);
}

export async function measureFloor(explanation: Explanation, options: BuildOptions): Promise<Floor> {
  const { machine, threads, kernels, weightBytes } = explanation;
  // Each core has its own first two levels, and all share the rest.
  const caches = { ...machine.caches, l1: threads * machine.caches.l1, l2: threads * machine.caches.l2 };
  const overhead = await probeMicros(TRIVIAL, machine, 1, options);
  const multiplyAddsPerMicro = async (product: Product, cores = 1): Promise<number> => {
    const micros = await probeMicros(product, machine, cores, options);
    // A coarse clock can put a short probe at or below the overhead.
    return (product[0] * product[1] * product[2]) / Math.max(micros - overhead, micros / 4);
  };
  const readingRate = async (level: MemoryLevel): Promise<number> =>
    level === "l1" || level === "l2"
      ? 4 * threads * (await multiplyAddsPerMicro(streaming(level, machine.caches)))
      : 4 * (await multiplyAddsPerMicro(streaming(level, caches), threads));
  const flopsPerMicro = 2 * threads * (await multiplyAddsPerMicro(DENSE));
  const bytesPerCall = kernels.map(({ weightBytesRead, calls }) => weightBytesRead / calls);
  // A row meets only a few of a deep tree's nodes.
  const touched = Math.min(weightBytes, total(bytesPerCall));
  const bytesPerMicro: number[] = [];
  for (const [i, bytes] of bytesByLevel(touched, caches).entries())
    bytesPerMicro.push(bytes > 0 ? await readingRate(LEVELS[i]) : Infinity);
  const microsToRead = (bytes: number): number =>
    total(bytesByLevel(bytes, caches).map((share, i) => share / bytesPerMicro[i]));

  const arithmetic = kernels.map(({ flops }) => flops / flopsPerMicro);
  // Its first call comes after all the other weights have passed. A recurrence's next steps find its own still there.
  const reading = kernels.map(({ calls }, i) => {
    const bytes = Math.min(touched, bytesPerCall[i]);
    return bytes > 0 ? (bytes / total(bytesPerCall)) * microsToRead(touched) + (calls - 1) * microsToRead(bytes) : 0;
  });
  const bytesRead = total(kernels.map(({ weightBytesRead }) => weightBytesRead));
  return {
    flopsPerSecond: 1e6 * flopsPerMicro,
    bytesPerSecond: bytesRead > 0 ? (1e6 * bytesRead) / total(reading) : 0,
    arithmeticMicros: total(arithmetic),
    streamingMicros: total(reading),
    micros: total(arithmetic.map((micros, i) => Math.max(micros, reading[i]))),
  };
}
