import { once } from "node:events";
import { type AddressInfo, isIPv6, type Server } from "node:net";
import { type FastifyError, type FastifyInstance, fastify } from "fastify";
import { PretickError } from "../base/errors.ts";
import { createGuard, DEFAULT_HOST, type Endpoint, isLoopback } from "./access.ts";
import type { Logger } from "./log.ts";

export { type Endpoint, Refusal, readTls, readToken } from "./access.ts";

declare module "fastify" {
  interface FastifyContextConfig {
    /** The route reveals nothing and changes nothing, so it needs no token. */
    readonly probe?: boolean;
  }
}

const MAX_CONNECTIONS = 4096;
export const REQUEST_TIMEOUT_MILLIS = 30_000;

export interface HttpServer {
  /** Add the routes, then call `listen()`. A route that throws a `PretickError` answers 400 and `{ error }`. */
  readonly app: FastifyInstance;
  /** Resolves to the server's URL. */
  listen(): Promise<string>;
  close(): Promise<void>;
}

/** Only the client's own faults are explained to it. */
export function explainFailure(error: unknown, log?: Logger): { readonly status: number; readonly message: string } {
  const { statusCode = error instanceof PretickError ? 400 : 500, message } = error as FastifyError;
  if (statusCode !== 500) return { status: statusCode, message };
  log?.error({ err: error }, "a request failed");
  return { status: 500, message: "internal error: see the server's log" };
}

/** Resolves to `host:port`. */
export async function listenOn(server: Server, endpoint: Endpoint, log?: Logger): Promise<string> {
  const { host = DEFAULT_HOST, port, tls } = endpoint;
  server.maxConnections = MAX_CONNECTIONS;
  try {
    await once(server.listen({ host, port }), "listening");
  } catch (cause) {
    throw new PretickError(`cannot listen on port ${port} of ${host}: ${(cause as Error).message}`, { cause });
  }
  const address = `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  if (!tls && !isLoopback(host)) log?.warn({ address }, "without TLS, the token crosses the network as plain text");
  return address;
}

/** A server that lets in only what `createGuard` does, before it reads a body. */
export function createHttpServer(endpoint: Endpoint, log?: Logger): HttpServer {
  const guard = createGuard(endpoint);
  const app = fastify({
    https: endpoint.tls ?? null,
    requestTimeout: REQUEST_TIMEOUT_MILLIS,
    routerOptions: { maxParamLength: 1024 },
  }) as FastifyInstance;
  app.addHook("onRequest", (request, _reply, done) => {
    done(guard(request.headers, request.routeOptions.config.probe));
  });
  app.setErrorHandler((error, _request, reply) => {
    const { status, message } = explainFailure(error, log);
    if (status === 401) reply.header("www-authenticate", ['Bearer realm="Pretick"', 'Basic realm="Pretick"']);
    reply.code(status).send({ error: message });
  });
  app.setNotFoundHandler(({ method, url }, reply) => {
    reply.code(404).send({ error: `there is no ${method} ${url} here` });
  });
  return {
    app,
    async listen() {
      await app.ready();
      return `${endpoint.tls ? "https" : "http"}://${await listenOn(app.server, endpoint, log)}`;
    },
    async close() {
      await Promise.all([app.close(), closeServer(app.server, () => app.server.closeAllConnections())]);
    },
  };
}

const GRACE_MILLIS = 2000;

/** Lets the requests under way finish, and cuts off those that take too long. */
export async function closeServer(server: Server, cutOff: () => void): Promise<void> {
  const timer = setTimeout(cutOff, GRACE_MILLIS);
  await new Promise((resolve) => server.close(resolve));
  clearTimeout(timer);
}
