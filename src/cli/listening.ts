// The address and the stop signals of the commands that serve.
import { type Endpoint, readTls, readToken } from "../service/access.ts";

export interface EndpointFlags {
  readonly host?: string;
  readonly port?: number;
  readonly tokenFile?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

export function endpointOf({ host, tokenFile, tlsCert, tlsKey }: EndpointFlags, port: number): Endpoint {
  return { host, port, token: readToken(tokenFile), tls: readTls(tlsCert, tlsKey) };
}

/** Resolves to the first signal to stop. The same signal again ends the process at once. */
export const untilStopped = (): Promise<string> =>
  new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
