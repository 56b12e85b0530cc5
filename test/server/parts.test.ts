import { describe, expect, it, onTestFinished, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { FrameReader, frame } from "../../src/server/grpc-frames.ts";
import { ByteBudget, type QueuedRequest, WorkQueue } from "../../src/server/queue.ts";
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
    const jobs = [queue.run(job("long", 100)), ...range(9).map((i) => queue.run(job(`${i}`, 1)))];
    expect(queue.waitMillis).toBe(50);
    await Promise.all(jobs);
    expect(finished).toEqual([..."012345678", "long"]);
    expect(queue.waitMillis).toBe(0);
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
