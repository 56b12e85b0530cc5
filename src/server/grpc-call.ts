import { constants, type IncomingHttpHeaders, type OutgoingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { PretickError } from "../base/errors.ts";
import { show } from "../runtime/values.ts";
import { Refusal } from "../service/access.ts";
import { explainFailure, REQUEST_TIMEOUT_MILLIS } from "../service/http.ts";
import { Cancellation, clientGone, deadlineExceeded } from "./cancellation.ts";
import { FrameReader, frame } from "./grpc-frames.ts";
import { LONGEST_TIMER_MILLIS } from "./limits.ts";
import type { Service } from "./service.ts";

export interface GrpcMethod {
  /** Gives one answer, or a stream of them. */
  answer(message: Buffer, cancellation: Cancellation): Promise<Uint8Array> | AsyncIterable<Uint8Array>;
  /** It takes any number of messages, and answers each in turn. */
  readonly streaming?: boolean;
  /** It needs no token. */
  readonly probe?: boolean;
  record?(status: number, millis: number): void;
}

/** Anyone may send a probe, so it must not take the memory that is kept for large requests. */
const MAX_PROBE_BYTES = 4096;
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
  499: 1,
  501: 12,
  503: 14,
  504: 4,
};
const UNIT_MILLIS: Readonly<Record<string, number>> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

/** The header `grpc-timeout`, in milliseconds. The grammar has no 0, which is taken as a deadline that has passed. */
export function parseTimeout(header: string | undefined): number {
  if (header === undefined) return Infinity;
  const [, count, unit] = /^(\d{1,8})([HMSmun])$/.exec(header) ?? [];
  if (!unit) throw new PretickError(`grpc-timeout is up to 8 digits and then H, M, S, m, u or n, not ${show(header)}`);
  return Number(count) * UNIT_MILLIS[unit];
}

/** One call, from its headers to its status. */
export class GrpcCall {
  readonly #stream: ServerHttp2Stream;
  readonly #service: Service;
  readonly #method: GrpcMethod | undefined;
  readonly #start = performance.now();
  #deadlineTimer: NodeJS.Timeout | undefined;
  /** Set when the call is over. */
  #trailers: OutgoingHttpHeaders | undefined;

  constructor(stream: ServerHttp2Stream, service: Service, method: GrpcMethod | undefined) {
    this.#stream = stream;
    this.#service = service;
    this.#method = method;
    stream.on("error", (error) => service.log.debug({ reason: error.message }, "a gRPC call was cut off"));
  }

  /** Throws if the headers are malformed. */
  serve(method: GrpcMethod, headers: IncomingHttpHeaders): void {
    const stream = this.#stream;
    const { limits, budget } = this.#service;
    const cancellation = new Cancellation(this.#start + parseTimeout(headers["grpc-timeout"] as string | undefined));
    const limit = method.probe ? MAX_PROBE_BYTES : limits.requestBytes;
    const frames = new FrameReader(limit, budget, headers["grpc-encoding"] as string | undefined);
    let busy = false;
    let ended = false;
    let stalled: NodeJS.Timeout | undefined;

    const advance = async (): Promise<void> => {
      busy = true;
      for (let message = frames.next(); message; message = frames.next()) {
        clearTimeout(stalled);
        stalled = undefined;
        cancellation.throwIfCancelled();
        const answer = method.answer(message, cancellation);
        if (Symbol.asyncIterator in answer) {
          for await (const each of answer) await this.#send(each, cancellation);
          return this.#end(200, SUCCESS);
        }
        if (!method.streaming) return this.#end(200, SUCCESS, frame(await answer));
        await this.#send(await answer, cancellation);
        if (this.#trailers) return;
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
      // A client cancels when its own clock reaches the deadline.
      if (!this.#trailers) this.#cancel(cancellation, cancellation.reason ?? clientGone());
      clearTimeout(stalled);
      clearTimeout(this.#deadlineTimer);
      frames.release();
    });
    if (cancellation.deadline !== Infinity) this.#endAtDeadline(cancellation);
  }

  fail(error: unknown): void {
    const { status, message } = explainFailure(error, this.#service.log);
    const text = Buffer.from(message.slice(0, MAX_MESSAGE_CHARACTERS)).toString();
    this.#end(status, { "grpc-status": CODES[status] ?? INTERNAL, "grpc-message": encodeURIComponent(text) });
  }

  #endAtDeadline(cancellation: Cancellation): void {
    const left = cancellation.deadline - performance.now();
    if (left > 0) {
      const millis = Math.min(Math.ceil(left), LONGEST_TIMER_MILLIS);
      this.#deadlineTimer = setTimeout(() => this.#endAtDeadline(cancellation), millis);
      return;
    }
    // The status would wait behind the answers that the client does not read.
    if (this.#stream.writableNeedDrain) this.#stream.close(constants.NGHTTP2_CANCEL);
    this.#cancel(cancellation, deadlineExceeded());
  }

  #cancel(cancellation: Cancellation, reason: Refusal): void {
    cancellation.cancel(reason);
    this.fail(reason);
  }

  async #send(message: Uint8Array, cancellation: Cancellation): Promise<void> {
    if (this.#trailers || !this.#begin()) throw cancellation.reason ?? clientGone();
    if (!this.#stream.write(frame(message))) await cancellation.race(drained(this.#stream));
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

const drained = (stream: ServerHttp2Stream): Promise<void> => new Promise((resolve) => stream.once("drain", resolve));
