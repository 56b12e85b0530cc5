import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { type ClientHttp2Session, connect, constants } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { Cancellation, clientGone } from "../../src/server/cancellation.ts";
import { frame } from "../../src/server/grpc-frames.ts";
import { GrpcHealth, MAX_WATCHES } from "../../src/server/grpc-health.ts";
import { INFER_REQUEST, parameterFields } from "../../src/server/grpc-messages.ts";
import type { ModelServer } from "../../src/server/index.ts";
import type { QueuedRequest, WorkQueue } from "../../src/server/queue.ts";
import { createLogger } from "../../src/service/log.ts";
import { writeModel } from "../support/onnx-writer.ts";
import { floats, summing } from "./server.ts";

const INFER = "inference.GRPCInferenceService/ModelInfer";
const STREAM = "inference.GRPCInferenceService/ModelStreamInfer";
const WATCH = "grpc.health.v1.Health/Watch";
const [INVALID_ARGUMENT, DEADLINE_EXCEEDED, PERMISSION_DENIED, RESOURCE_EXHAUSTED] = ["3", "4", "7", "8"];
const PATIENT = { timeout: 20_000 };
const EMPTY = frame(new Uint8Array());

const tick = (id: string, requestId = "") =>
  frame(
    INFER_REQUEST.encode({
      model: "m",
      id: requestId,
      parameters: parameterFields({ sequence_id: id }),
      inputs: [{ name: "x", datatype: "FP32", shape: [2], contents: { fp32: [1, 1] } }],
    }),
  );
const restTick = (sequence_id: string, sequence_start = false) =>
  JSON.stringify({ inputs: [floats("x", [2], [1, 1])], parameters: { sequence_id, sequence_start } });

// The server runs in this process, so that a test can hold its queue and move its clock. The calls are plain HTTP/2,
// because a gRPC library reports its own deadline whatever the server does.
describe("a server whose calls end early", () => {
  let server: ModelServer;
  let session: ClientHttp2Session;
  let queue: WorkQueue;
  /** The server's clock stands still unless a test moves it. */
  let now = 0;

  /** Ticks a sequence, and tells how many ticks it has had. */
  async function count(id: string, start = false): Promise<number> {
    const response = await fetch(`${server.http}/v2/models/m/infer`, { method: "POST", body: restTick(id, start) });
    return JSON.parse(await response.text()).outputs[0].data[0];
  }

  function call(method: string, timeout = "1H", headers = {}) {
    const stream = session.request({
      ":method": "POST",
      ":path": `/${method}`,
      "content-type": "application/grpc",
      "grpc-timeout": timeout,
      ...headers,
    });
    const status = new Promise((resolve) => stream.on("trailers", (trailers) => resolve(trailers["grpc-status"])));
    return Object.assign(stream, { status });
  }

  /** Uses up the queue's slice, and keeps it from waking until the function that is returned is called. */
  async function holdQueue(): Promise<() => void> {
    await nextTurn();
    const timer = vi.spyOn(globalThis, "setImmediate").mockReturnValue({} as NodeJS.Immediate);
    function* slow(): QueuedRequest<void> {
      now += 2;
      yield;
    }
    queue.run(slow(), new Cancellation());
    const [[wake]] = timer.mock.calls;
    timer.mockRestore();
    return () => wake();
  }
  /** The job that holds the queue is in it too. */
  const waiting = (jobs: number) => expect.poll(() => queue.length - 1, PATIENT).toBe(jobs);

  beforeAll(async () => {
    const built = (name: string) => import(new URL(`../../build/server/${name}.js`, import.meta.url).href);
    const { serveModel }: typeof import("../../src/server/index.ts") = await built("index");
    const run = vi.spyOn((await built("queue")).WorkQueue.prototype, "run");
    const options = { port: 0, compile: { state: { sum: "next" } }, log: createLogger("error") };
    const folder = mkdtempSync(join(tmpdir(), "pretick-test-"));
    writeFileSync(join(folder, "m.onnx"), writeModel(summing(1)));
    server = await serveModel(join(folder, "m.onnx"), options).finally(() => rmSync(folder, { recursive: true }));
    session = connect(`http://${server.grpc}`);
    await count("first", true);
    queue = run.mock.contexts[0] as WorkQueue;
    now = Math.ceil(performance.now());
    vi.spyOn(performance, "now").mockImplementation(() => now);
  });
  afterAll(async () => {
    vi.restoreAllMocks();
    session.destroy();
    await server.close();
  });

  it.each([INFER, STREAM])("does not run a tick of %s whose turn comes after its deadline", async (method) => {
    await count("late", true);
    const release = await holdQueue();
    const [late, inTime] = [call(method, "1M"), call(method, "1H")];
    for (const each of [late, inTime]) each.resume().end(tick("late"));
    await waiting(2);
    now += 61_000;
    release();
    expect([await late.status, await inTime.status]).toEqual([DEADLINE_EXCEEDED, "0"]);
    expect(await count("late")).toBe(3);
  });

  it("answers at the deadline though the queue does not move, and runs nothing that the call had sent", async () => {
    await count("held", true);
    const release = await holdQueue();
    const calls = [call(INFER, "20m"), call(STREAM, "20m"), call(INFER, "0n")];
    for (const each of calls) each.resume().write(Buffer.concat([tick("held"), tick("held")]));
    await waiting(2);
    now += 20;
    for (const { status } of calls) expect(await status).toBe(DEADLINE_EXCEEDED);
    await waiting(0);
    release();
    expect(await count("held")).toBe(2);
  });

  it("frees the place of a cancelled call and of a closed connection, and counts each once", async () => {
    await count("gone", true);
    const release = await holdQueue();
    const calls = [call(INFER), call(STREAM)];
    for (const each of calls) each.write(Buffer.concat([tick("gone"), tick("gone")]));
    const rest = request(`${server.http}/v2/models/m/infer`, { method: "POST" }).on("error", () => {});
    rest.end(restTick("gone"));
    await waiting(3);
    for (const each of calls) each.close(constants.NGHTTP2_CANCEL);
    rest.destroy();
    await waiting(0);
    release();
    expect(await count("gone")).toBe(2);
    const metrics = await (await fetch(`${server.http}/metrics`)).text();
    for (const [protocol, calls] of Object.entries({ grpc: 2, http: 1 }))
      expect(metrics).toContain(`pretick_requests_total{protocol="${protocol}",status="499",model="m"} ${calls}\n`);
  });

  it("ends an idle stream, a watch and half a request at their deadlines", async () => {
    const calls = [call(STREAM, "50m"), call(WATCH, "50m").end(EMPTY), call(INFER, "50000u")];
    calls[2].write(tick("none").subarray(0, 9));
    // Calls arrive in order, so the others have begun when this one is answered.
    expect(await call("grpc.health.v1.Health/Check").resume().end(EMPTY).status).toBe("0");
    now += 50;
    for (const each of calls) expect(await each.resume().status).toBe(DEADLINE_EXCEEDED);
  });

  it("resets a stream at its deadline if the client does not read the answers", async () => {
    const unread = call(STREAM, "20m");
    // An answer repeats its request's id, and this one is larger than HTTP/2's window and the buffers.
    unread.write(tick("none", "x".repeat(300_000)));
    await once(unread, "response");
    now += 20;
    await once(unread, "aborted");
    expect(unread.rstCode).toBe(constants.NGHTTP2_CANCEL);
  });

  it("refuses a malformed timeout, and probes that are large or from other sites", async () => {
    await count("malformed", true);
    expect(await call(INFER, "1.5S").resume().end(tick("malformed")).status).toBe(INVALID_ARGUMENT);
    expect(await count("malformed")).toBe(2);
    const probe = (bytes: Buffer, headers = {}) => call(WATCH, "1H", headers).resume().end(bytes).status;
    expect(await probe(frame(new Uint8Array(4097)))).toBe(RESOURCE_EXHAUSTED);
    expect(await probe(EMPTY, { ":authority": "site.example" })).toBe(PERMISSION_DENIED);
    expect(await probe(EMPTY, { origin: "http://site.example" })).toBe(PERMISSION_DENIED);
  });
});

describe("gRPC health", () => {
  const ask = (health: GrpcHealth, name: string, cancellation = new Cancellation()) =>
    health.methods().get(`/grpc.health.v1.Health/${name}`)?.answer(Buffer.alloc(0), cancellation);
  const status = (code: number) => Uint8Array.of(8, code);

  it("is NOT_SERVING once the server begins to stop", async () => {
    const health = new GrpcHealth();
    expect(await ask(health, "Check")).toEqual(status(1));
    health.stop();
    expect(await ask(health, "Check")).toEqual(status(2));
  });

  it("bounds the watches, and gives a cancelled one's place to the next", async () => {
    const health = new GrpcHealth();
    const watch = (cancellation?: Cancellation) => ask(health, "Watch", cancellation) as AsyncGenerator<Uint8Array>;
    const cancellation = new Cancellation();
    const watches = [watch(cancellation), ...range(MAX_WATCHES - 1).map(() => watch())];
    await Promise.all(watches.map((each) => each.next()));
    await expect(watch().next()).rejects.toThrow("which is the limit");
    const pending = watches[0].next();
    cancellation.cancel(clientGone());
    await expect(pending).rejects.toThrow("cancelled");
    expect((await watch().next()).value).toEqual(status(1));
  });
});
