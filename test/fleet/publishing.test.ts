import { expect, it } from "vitest";
import { z } from "zod";
import { Desk, eventually, linear } from "../edge/support.ts";
import { cuttableLink, describeWithBroker, startFleet } from "./support.ts";

describeWithBroker("publishing signals", () => {
  async function publishingNode() {
    const fleet = await startFleet();
    const { broker } = await fleet.connect();
    const published: number[] = [];
    broker.subscribe(["signals", "alpha", "n0"], z.looseObject({ sequence: z.int() }), ({ sequence }) =>
      published.push(sequence),
    );
    await broker.connection.flush();
    const link = await cuttableLink(fleet.broker.port);
    const desk = new Desk(linear(1));
    const served = await desk.serve(["--name", "n0", "--trust", fleet.trust, "--broker", link.url, "--publish"]);
    await eventually(() => expect(published.length).toBeGreaterThan(100));
    return { desk, served, link, published };
  }

  it("sends them all, from before the node has connected until it stops", async () => {
    const { served, published } = await publishingNode();
    await served.kill("SIGTERM");
    expect(await served.closed).toEqual([0, null]);
    await eventually(() => expect(published).toEqual(served.signals.map(({ sequence }) => sequence)));
  });

  it("counts those that a broken connection swallowed, and sends the later ones when it is back", async () => {
    const { desk, served, link, published } = await publishingNode();
    link.cut = true;
    await eventually(() => expect(served.log.map(({ msg }) => msg).join()).toMatch(/lost the broker/));
    const whileAway = served.signals.length + 200;
    await eventually(() => expect(served.signals.length).toBeGreaterThan(whileAway));
    link.cut = false;
    await eventually(() => expect(published).toContain(whileAway));
    expect((await served.request("/health")).status).toBe(503);
    await served.kill("SIGTERM");
    expect(await served.closed).toEqual([1, null]);
    const losses = desk.record.filter(({ event, output }) => event === "lost" && output === "broker");
    await eventually(() => {
      const arrived = new Set(published);
      expect(arrived.size).toBe(published.length);
      const isCounted = (sequence: number) => losses.some(({ from, until }) => from <= sequence && sequence < until);
      expect(served.signals.filter(({ sequence }) => !arrived.has(sequence) && !isCounted(sequence))).toEqual([]);
    });
  });
});
