import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { Broker } from "../../src/fleet/broker.ts";
import { startLocalBroker } from "../../src/fleet/local-broker.ts";
import { eventually } from "../edge/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeWithBroker } from "./support.ts";

describeWithBroker("one server", () => {
  test("buckets that have vanished are made again, by a reader or a writer", async () => {
    const dir = scratchFolder();
    let server = await startLocalBroker(dir);
    onTestFinished(() => server.stop());
    const broker = await Broker.connect("test", { broker: server.url });
    onTestFinished(() => broker.close());
    const loseStorage = async (name: string): Promise<void> => {
      const before = broker.connection.info?.server_id;
      await server.stop();
      server = await startLocalBroker(join(dir, name), server.port);
      await eventually(() => expect(broker.connection.info?.server_id).not.toBe(before));
    };
    expect(await broker.replace("a", 1)).toBe(true);
    await loseStorage("second");
    expect(await broker.get("a", z.number())).toBeUndefined();
    await loseStorage("third");
    expect(await broker.replace("b", 2)).toBe(true);
    await loseStorage("fourth");
    expect(await broker.keys("*")).toEqual([]);
  });
});
