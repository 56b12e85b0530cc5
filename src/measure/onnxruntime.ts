import { PretickError } from "../base/errors.ts";
import { leastBy } from "../base/lists.ts";
import { type TypedArray, zeros } from "../base/tensor.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { type Latency, measure, type Subject, type TimingPlan } from "../timing/latency.ts";

/** The model in onnxruntime-node, for comparing speed and results. */
export interface OnnxRuntime extends Subject {
  run(): Promise<Readonly<Record<string, { readonly data: TypedArray }>>>;
  release(): Promise<void>;
}

/** onnxruntime-web has the same interface. */
type Library = Pick<typeof import("onnxruntime-node"), "InferenceSession" | "Tensor">;

const importNative = (): Promise<Library> =>
  import("onnxruntime-node").catch((cause: unknown) => {
    const remedy = "npm install --ignore-scripts onnxruntime-node";
    throw new PretickError(`comparing needs the package onnxruntime-node, which does not load: ${remedy}`, { cause });
  });

function refusal(cause: Error): never {
  throw new PretickError(`ONNX Runtime cannot run this model: ${cause.message}`, { cause });
}

export async function openOnnxRuntime(
  path: string,
  infos: readonly TensorInfo[],
  threads = 1,
  library?: Library,
): Promise<OnnxRuntime> {
  const { InferenceSession, Tensor } = library ?? (await importNative());
  const options = { intraOpNumThreads: threads, logSeverityLevel: 4 } as const;
  const session = await InferenceSession.create(path, options).catch(refusal);
  const inputs = infos.map(({ name, dtype, dims }) => ({ name, ...zeros(dtype, dims) }));
  const feeds = Object.fromEntries(inputs.map(({ name, dtype, data, dims }) => [name, new Tensor(dtype, data, dims)]));
  const run = () => session.run(feeds) as unknown as ReturnType<OnnxRuntime["run"]>;
  // One trial finds a refusal, so that the timed calls carry no handler.
  await run().catch(refusal);
  return { inputs, run, release: () => session.release() };
}

/** Its latency at the better of one and two threads. */
export async function timeOnnxRuntime(
  path: string,
  inputs: readonly TensorInfo[],
  schedule: TimingPlan,
): Promise<Latency> {
  const results: Latency[] = [];
  for (const threads of [1, 2]) {
    const rival = await openOnnxRuntime(path, inputs, threads);
    results.push(await measure(rival, schedule));
    await rival.release();
  }
  return leastBy(results, ({ p50 }) => p50);
}
