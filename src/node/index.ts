export * from "./drift/index.ts";
export type { Moment } from "./hot/protocol.ts";
export { serveModel } from "./inference/index.ts";
export { createLogger } from "./log.ts";
export { type EdgeNode, type NodeOptions, type NodeStatus, startNode } from "./node.ts";
export type { NodeSignal } from "./output/sinks.ts";
export type { StationStatus } from "./station.ts";
