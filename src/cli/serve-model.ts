import { type Endpoint, readTls, readToken } from "../node/http.ts";
import { serveModel } from "../node/inference/index.ts";
import { MEBIBYTE } from "../node/inference/limits.ts";
import { createLogger } from "../node/log.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readIfBundle } from "./open.ts";
import { printable } from "./terminal.ts";

export interface EndpointFlags {
  readonly host?: string;
  readonly port: number;
  readonly tokenFile?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

/** Times are in microseconds. */
export interface ServeFlags extends ModelFlags, EndpointFlags {
  readonly grpcPort?: number;
  readonly maxRequest: number;
  readonly maxWait: number;
  readonly maxSequences: number;
  readonly sequenceIdle: number;
}

export function endpointOf({ host, port, tokenFile, tlsCert, tlsKey }: EndpointFlags): Endpoint {
  return { host, port, token: readToken(tokenFile), tls: readTls(tlsCert, tlsKey) };
}

/** Resolves to the first signal to stop. The same signal again ends the process at once. */
export const untilStopped = (): Promise<string> =>
  new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));

export async function serveModelFile(path: string, flags: ServeFlags): Promise<boolean> {
  const compile = compileOptions(flags);
  // This refuses the flags that come too late for a bundle.
  readIfBundle(path, compile);
  const log = createLogger();
  const limits = {
    requestBytes: flags.maxRequest * MEBIBYTE,
    waitMillis: flags.maxWait / 1000,
    sequences: flags.maxSequences,
    sequenceIdleMillis: flags.sequenceIdle / 1000,
  };
  const options = { ...endpointOf(flags), grpcPort: flags.grpcPort, compile, limits, log };
  const { close, model, http, grpc } = await serveModel(path, options);
  const stopped = untilStopped();
  const sentence = `serving ${printable(model)} at ${http}/v2/models/${encodeURIComponent(model)}, and by gRPC at ${grpc}`;
  console.log(flags.json ? JSON.stringify({ model, http, grpc }) : sentence);
  log.info({ signal: await stopped }, "stopping");
  await close();
  return true;
}
