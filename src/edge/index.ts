export { serveModel } from "../server/index.ts";
export { createLogger } from "../service/log.ts";
export * from "./drift/index.ts";
export type { Moment } from "./hot/protocol.ts";
export { type EdgeNode, type NodeOptions, type NodeStatus, startNode } from "./node.ts";
export type { NodeSignal } from "./output/sinks.ts";
export { type Verification, type VerifiedRun, verifyRecording } from "./recording/verify.ts";
export type { SupervisorStatus } from "./supervisor.ts";
