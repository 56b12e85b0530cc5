import type { TensorInfo } from "../src/index.ts";
import { openOnnxRuntime } from "../src/measure/onnxruntime.ts";
import { measure } from "../src/timing/latency.ts";
import type { PeerTime } from "./peers.ts";

/** V8 optimizes a large module bit by bit, as it runs, so it first runs for this many times as long. */
const WARM_UP = 2;

/** On one thread, as on a page without cross-origin isolation. */
export async function timeOnnxRuntimeWeb(
  path: string,
  inputs: readonly TensorInfo[],
  seconds: number,
): Promise<PeerTime> {
  const library = await import("onnxruntime-web");
  library.env.wasm.numThreads = 1;
  const rival = await openOnnxRuntime(path, inputs, 1, library);
  await measure(rival, { seconds: WARM_UP * seconds });
  const { p50, p99 } = await measure(rival, { seconds });
  await rival.release();
  return { peer: "onnxruntime-web", p50, p99 };
}
