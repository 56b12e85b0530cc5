import { setImmediate } from "node:timers/promises";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { Cancellation, clientGone } from "../../src/server/cancellation.ts";
import { parseTimeout } from "../../src/server/grpc-call.ts";
import { FrameReader, frame } from "../../src/server/grpc-frames.ts";
import { ByteBudget, type QueuedRequest, WorkQueue } from "../../src/server/queue.ts";
import { decodeRawRequest } from "../../src/server/rest-codec.ts";
import { forSeeds } from "../support/random.ts";

describe("the work queue", () => {
  it("knows its backlog, and lets short jobs pass a long one", async () => {
    let now = 0;
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
    onTestFinished(() => clock.mockRestore());
    const finished: string[] = [];
    function* job(name: string, steps: number): QueuedRequest<void> {
      for (now += 5; --steps > 0; now += 5) yield;
      finished.push(name);
    }
    const queue = new WorkQueue();
    const jobs = [
      queue.run(job("long", 100), new Cancellation()),
      ...range(9).map((i) => queue.run(job(`${i}`, 1), new Cancellation())),
    ];
    expect(queue.waitMillis).toBe(50);
    await Promise.all(jobs);
    expect(finished).toEqual([..."012345678", "long"]);
    expect(queue.waitMillis).toBe(0);
  });

  it("gives no turn to a job that is cancelled or late, and finishes all the others", async () => {
    let now = 0;
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
    onTestFinished(() => clock.mockRestore());
    await forSeeds(100, async (random) => {
      const queue = new WorkQueue();
      const calls = range(8).map(() => new Cancellation(now + random.int(0, 60)));
      const cancelled = new Set<Cancellation>();
      const finished = new Set<Cancellation>();
      const wrongTurns: number[] = [];
      function* job(call: Cancellation): QueuedRequest<void> {
        for (let steps = random.int(1, 4); ; yield) {
          if (now >= call.deadline || cancelled.has(call)) wrongTurns.push(now);
          now += 2;
          if (--steps === 0) return void finished.add(call);
        }
      }
      const settled = Promise.allSettled(calls.map((call) => queue.run(job(call), call)));
      await setImmediate();
      const victim = calls[random.int(0, 7)];
      cancelled.add(victim);
      victim.cancel(clientGone());
      for (const [i, result] of (await settled).entries()) {
        expect(result.status === "fulfilled").toBe(finished.has(calls[i]));
        if (result.status === "rejected" && calls[i] !== victim)
          expect([result.reason.statusCode, now >= calls[i].deadline]).toEqual([504, true]);
      }
      expect([wrongTurns, queue.length]).toEqual([[], 0]);
    });
  });
});

describe("grpc-timeout", () => {
  it("is read in each unit", () => {
    const headers = ["2H", "2M", "2S", "00000002m", "2000u", "2000000n", "0n", undefined];
    expect(headers.map(parseTimeout)).toEqual([7_200_000, 120_000, 2000, 2, 2, 2, 0, Infinity]);
  });

  it.each(["", "S", "1", "1s", "1.5S", "-1S", "1 S", "1e3m", "123456789n", "1S, 1S"])("is not %j", (header) => {
    expect(() => parseTimeout(header)).toThrow(/up to 8 digits/);
  });
});

describe("a raw binary request", () => {
  const decode = (bytes: number, ...shapes: number[][]) => {
    const ports = shapes.map((dims, i) => ({ name: `x${i}`, dtype: "int16", dims }) as const);
    return decodeRawRequest("m", "", Buffer.alloc(bytes), ports).inputs[0].shape;
  };

  it("has the batch that its size says, on whichever axis", () => {
    expect([decode(24, [-1, 3]), decode(24, [2, -1]), decode(24, [3, 4])]).toEqual([
      [4, 3],
      [2, 6],
      [3, 4],
    ]);
  });

  it("is refused where its size does not settle the inputs", () => {
    expect(() => decode(8, [-1, 3])).toThrow("takes a multiple of 6 bytes, not 8");
    expect(() => decode(8, [-1, -1])).toThrow("one -1 at most");
    expect(() => decode(8, [2], [2])).toThrow(/one input, and this one has "x0".*"x1"/);
  });
});

describe("gRPC frames", () => {
  it("are the same however the bytes are cut", () =>
    forSeeds(200, (random) => {
      const messages = range(random.int(1, 5)).map(() => Buffer.from(range(random.int(0, 20))));
      const bytes = Buffer.concat(messages.map(frame));
      const [reader, read] = [new FrameReader(20, new ByteBudget(0)), [] as Buffer[]];
      for (let at = 0, size = 0; at < bytes.length; at += size) {
        size = random.int(1, 30);
        reader.push(bytes.subarray(at, at + size));
        for (let message = reader.next(); message; message = reader.next()) read.push(message);
      }
      expect([read, reader.empty]).toEqual([messages, true]);
    }));
});
