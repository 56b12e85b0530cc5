// gRPC straight on node:http2. Its framing is little work, and a general server costs many times a small model's run.
import {
  constants,
  createSecureServer,
  createServer,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Socket } from "node:net";
import { PretickError } from "../base/errors.ts";
import { show } from "../runtime/values.ts";
import { createGuard, type Endpoint, Refusal } from "../service/access.ts";
import { closeServer, explainFailure, listenOn, REQUEST_TIMEOUT_MILLIS } from "../service/http.ts";
import { FrameReader, frame } from "./grpc-frames.ts";
import type { Service } from "./service.ts";

export interface GrpcMethod {
  answer(message: Buffer): Promise<Uint8Array>;
  /** It takes any number of messages, and answers each in turn. */
  readonly streaming?: boolean;
  /** It needs no token. */
  readonly probe?: boolean;
  record?(status: number, millis: number): void;
}

export interface GrpcServer {
  /** Resolves to `host:port`. */
  listen(): Promise<string>;
  close(): Promise<void>;
}

const MAX_CALLS_PER_CONNECTION = 1024;
const MAX_MESSAGE_CHARACTERS = 600;
const HEADERS = { ":status": 200, "content-type": "application/grpc", "grpc-accept-encoding": "identity,gzip,deflate" };
const SUCCESS = { "grpc-status": 0 };
const INTERNAL = 13;
/** gRPC's status for each of HTTP's. */
const CODES: Readonly<Record<number, number>> = {
  400: 3,
  401: 16,
  403: 7,
  404: 5,
  408: 4,
  409: 10,
  413: 8,
  415: 12,
  429: 8,
  501: 12,
  503: 14,
};

/** One call, from its headers to its status. */
class Call {
  readonly #stream: ServerHttp2Stream;
  readonly #service: Service;
  readonly #method: GrpcMethod | undefined;
  readonly #start = performance.now();
  /** Set when the call is over. */
  #trailers: OutgoingHttpHeaders | undefined;

  constructor(stream: ServerHttp2Stream, service: Service, method: GrpcMethod | undefined) {
    this.#stream = stream;
    this.#service = service;
    this.#method = method;
    stream.on("error", (error) => service.log.debug({ reason: error.message }, "a gRPC call was cut off"));
  }

  serve(method: GrpcMethod, encoding: string | undefined): void {
    const stream = this.#stream;
    const frames = new FrameReader(this.#service.limits.requestBytes, this.#service.budget, encoding);
    let busy = false;
    let ended = false;
    let stalled: NodeJS.Timeout | undefined;

    const advance = async (): Promise<void> => {
      busy = true;
      for (let message = frames.next(); message; message = frames.next()) {
        clearTimeout(stalled);
        stalled = undefined;
        const answer = frame(await method.answer(message));
        if (!method.streaming) return this.#end(200, SUCCESS, answer);
        if (!this.#begin()) return;
        if (!stream.write(answer)) await new Promise((resume) => stream.once("drain", resume));
      }
      busy = false;
      stream.resume();
      const waiting = !frames.empty || !method.streaming;
      if (ended && waiting) throw new PretickError("the call ended before a whole message had come");
      if (ended) this.#end(200, SUCCESS);
      else if (waiting)
        stalled ??= setTimeout(() => this.fail(new Refusal(408, "the request took too long")), REQUEST_TIMEOUT_MILLIS);
    };
    const wake = (): void => {
      if (!busy && !this.#trailers) advance().catch((error) => this.fail(error));
    };

    stream.on("data", (chunk: Buffer) => {
      if (this.#trailers) return;
      frames.push(chunk);
      // HTTP/2's flow control then holds back a client that sends faster than it is answered.
      if (busy) stream.pause();
      wake();
    });
    stream.on("end", () => {
      ended = true;
      wake();
    });
    stream.on("close", () => {
      this.#trailers ??= SUCCESS;
      clearTimeout(stalled);
      frames.release();
    });
  }

  fail(error: unknown): void {
    const { status, message } = explainFailure(error, this.#service.log);
    const text = Buffer.from(message.slice(0, MAX_MESSAGE_CHARACTERS)).toString();
    this.#end(status, { "grpc-status": CODES[status] ?? INTERNAL, "grpc-message": encodeURIComponent(text) });
  }

  /** Sends the headers if they have not gone yet, and tells whether the client is still there. */
  #begin(): boolean {
    const stream = this.#stream;
    if (stream.destroyed || stream.closed) return false;
    if (stream.headersSent) return true;
    stream.respond(HEADERS, { waitForTrailers: true });
    stream.on("wantTrailers", () => {
      stream.sendTrailers(this.#trailers ?? SUCCESS);
      // Once the status has left, tells a client that is still sending to stop.
      if (!stream.readableEnded) setImmediate(() => stream.close(constants.NGHTTP2_NO_ERROR));
    });
    return true;
  }

  #end(status: number, trailers: OutgoingHttpHeaders, last?: Buffer): void {
    if (this.#trailers) return;
    this.#trailers = trailers;
    this.#method?.record?.(status, performance.now() - this.#start);
    if (this.#begin()) this.#stream.resume().end(last);
  }
}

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
    const call = new Call(stream, service, method);
    const refusal = guard(headers, method?.probe);
    if (refusal) call.fail(refusal);
    else if (!method || headers[":method"] !== "POST" || !headers["content-type"]?.startsWith("application/grpc"))
      call.fail(new Refusal(501, `there is no gRPC method ${show(headers[":path"]?.split("/").at(-1))} here`));
    else call.serve(method, headers["grpc-encoding"] as string | undefined);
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
