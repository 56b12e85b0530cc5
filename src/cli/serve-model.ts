import { PretickError } from "../base/errors.ts";
import { serveModel } from "../server/index.ts";
import { MEBIBYTE } from "../server/limits.ts";
import { createLogger } from "../service/log.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { type EndpointFlags, endpointOf, untilStopped } from "./listening.ts";
import { readIfBundle } from "./open.ts";
import { printable } from "./terminal.ts";

const DEFAULT_PORT = 8000;

/** Times are in microseconds. */
export interface ServeFlags extends ModelFlags, EndpointFlags {
  readonly grpcPort?: number;
  readonly maxRequest: number;
  readonly maxWait: number;
  readonly maxSequences: number;
  readonly sequenceIdle: number;
}

export async function serveModelFile(path: string, flags: ServeFlags): Promise<void> {
  if (flags.tune) throw new PretickError("a server does not tune: serve the bundle that `pretick build --tune` writes");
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
  const options = { ...endpointOf(flags, flags.port ?? DEFAULT_PORT), grpcPort: flags.grpcPort, compile, limits, log };
  const { close, model, http, grpc } = await serveModel(path, options);
  const stopped = untilStopped();
  const sentence = `serving ${printable(model)} at ${http}/v2/models/${encodeURIComponent(model)}, and by gRPC at ${grpc}`;
  console.log(flags.json ? JSON.stringify({ model, http, grpc }) : sentence);
  log.info({ signal: await stopped }, "stopping");
  await close();
}
