import { PretickError } from "../base/errors.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { createHttpServer, type Endpoint } from "../service/http.ts";
import { createLogger, type Logger } from "../service/log.ts";
import { createGrpcServer } from "./grpc.ts";
import { GrpcHealth } from "./grpc-health.ts";
import { grpcMethods } from "./grpc-methods.ts";
import { DEFAULT_LIMITS, type Limits, LONGEST_TIMER_MILLIS } from "./limits.ts";
import { createMetrics } from "./metrics.ts";
import { addRestRoutes } from "./rest.ts";
import { Service } from "./service.ts";

export type { Limits };

export interface ServeModelOptions extends Endpoint {
  /** By default the one after `port`, or a free one if that is 0. */
  readonly grpcPort?: number;
  readonly compile?: CompileOptions;
  readonly limits?: Partial<Limits>;
  readonly log?: Logger;
}

export interface ModelServer {
  /** The file's name, without its extension. */
  readonly model: string;
  /** A URL. */
  readonly http: string;
  /** `host:port`. */
  readonly grpc: string;
  close(): Promise<void>;
}

/** Serves a model or a bundle over the Open Inference Protocol, and resolves once it answers. */
export async function serveModel(path: string, options: ServeModelOptions): Promise<ModelServer> {
  const { port, grpcPort = port && port + 1, compile = {}, log = createLogger() } = options;
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  if (!(limits.sequenceIdleMillis >= 1 && limits.sequenceIdleMillis <= LONGEST_TIMER_MILLIS))
    throw new PretickError("the time for which a sequence may be idle must be from 1 ms to 24 days");
  const rest = createHttpServer(options, log);
  const builds = new AbortController();
  const authenticated = options.token !== undefined;
  const service = await Service.open(path, { compile, limits, log, authenticated, signal: builds.signal });
  const metrics = createMetrics(service);
  addRestRoutes(rest.app, service, metrics);
  const health = new GrpcHealth();
  const methods = new Map([...grpcMethods(service, metrics, health), ...health.methods()]);
  const grpc = createGrpcServer({ ...options, port: grpcPort }, service, methods);
  const close = async (): Promise<void> => {
    health.stop();
    await Promise.all([rest.close(), grpc.close()]);
    builds.abort();
    service.queue.clear();
  };
  try {
    const addresses = { model: service.name, http: await rest.listen(), grpc: await grpc.listen() };
    log.info(addresses, "listening");
    return { ...addresses, close };
  } catch (error) {
    await close();
    throw error;
  }
}
