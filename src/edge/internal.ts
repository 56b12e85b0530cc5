// All that fleet/ and cli/ may use of edge/, beside index.ts. What is slow to load is imported on demand.
import type * as Pack from "./release/pack.ts";

export { HashedFiles } from "./hashed-files.ts";
export type { HotOptions } from "./hot/protocol.ts";
export type { EdgeNode, NodeStatus } from "./node.ts";
export { horizonOf, Outcomes, type PricedTick } from "./outcomes.ts";
export { LossError } from "./output/losses.ts";
export type { NodeSignal, Settle, Sink } from "./output/sinks.ts";
export type { VerifiedRun } from "./recording/verify.ts";
export type { Package, PackOptions } from "./release/pack.ts";
export * from "./release/release.ts";
export type { Supervisor } from "./supervisor.ts";
export { GATES, type GateOptions, VERDICTS } from "./trial/gates.ts";
export { type DesiredRelease, PHASES } from "./update/desired.ts";
export { describeUserError } from "./user-error.ts";

export const importNode = () => import("./node.ts");
export const importSinks = () => import("./output/sinks.ts");
export const importVerifier = () => import("./recording/verify.ts");
export const importRoutes = () => import("./routes.ts");
export const importFormulas = () => import("./release/formulas.ts");
export const importPacker = () => import("./release/pack.ts");

/** Makes a release of a pipeline's file. */
export const packPipeline: typeof Pack.packPipeline = async (...args) => (await importPacker()).packPipeline(...args);
