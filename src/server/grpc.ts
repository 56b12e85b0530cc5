// gRPC straight on node:http2. Its framing is little work, and a general server costs many times a small model's run.
import {
  createSecureServer,
  createServer,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Socket } from "node:net";
import { show } from "../runtime/values.ts";
import { createGuard, type Endpoint, Refusal } from "../service/access.ts";
import { closeServer, listenOn } from "../service/http.ts";
import { GrpcCall, type GrpcMethod } from "./grpc-call.ts";
import type { Service } from "./service.ts";

export interface GrpcServer {
  /** Resolves to `host:port`. */
  listen(): Promise<string>;
  close(): Promise<void>;
}

const MAX_CALLS_PER_CONNECTION = 1024;

export function createGrpcServer(
  endpoint: Endpoint,
  service: Service,
  methods: ReadonlyMap<string, GrpcMethod>,
): GrpcServer {
  const guard = createGuard(endpoint);
  const options = {
    settings: { maxConcurrentStreams: MAX_CALLS_PER_CONNECTION },
    // In megabytes, of answers that are not sent yet. Past it, Node resets a connection's new calls.
    maxSessionMemory: Math.ceil((16 * service.limits.requestBytes) / 1e6),
  };
  const server = endpoint.tls ? createSecureServer({ ...options, ...endpoint.tls }) : createServer(options);
  const sessions = new Set<ServerHttp2Session>();
  const sockets = new Set<Socket>();
  server.on("session", (session) => sessions.add(session.on("close", () => sessions.delete(session))));
  server.on("connection", (socket: Socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  server.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
    const method = methods.get(headers[":path"] ?? "");
    const call = new GrpcCall(stream, service, method);
    try {
      const refusal = guard(headers, method?.probe);
      if (refusal) throw refusal;
      if (!method || headers[":method"] !== "POST" || !headers["content-type"]?.startsWith("application/grpc"))
        throw new Refusal(501, `there is no gRPC method ${show(headers[":path"]?.split("/").at(-1))} here`);
      call.serve(method, headers);
    } catch (error) {
      call.fail(error);
    }
  });
  return {
    listen: () => listenOn(server, endpoint, service.log),
    close() {
      for (const session of sessions) session.close();
      return closeServer(server, () => {
        for (const socket of sockets) socket.destroy();
      });
    },
  };
}
