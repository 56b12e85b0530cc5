import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { Desk, linear, startCommand, windowed } from "./support.ts";

const TICKS = 400;
const canPin = process.platform === "linux" && availableParallelism() > 1;

async function answersOf(desk: Desk, flags: string[]) {
  const { child, closed } = startCommand(["serve", desk.pipeline, "--dir", desk.dir, "--all-ticks", ...flags]);
  const lines: string[] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  expect(await closed).toEqual([0, null]);
  return lines;
}

test.skipIf(!canPin).each([
  ["a session", linear(1), {}],
  ["a stream", windowed(8), { options: { window: { x: 1 } } }],
] as const)(
  "polling and warming change no answer of %s (needs Linux and two CPUs)",
  async (_, model, settings) => {
    const desk = new Desk(model, settings).setFeatures({ features: ["imbalance(1)", "zscore(bidSize(1), 20ms)"] });
    const handler = join(desk.folder, "handler.js");
    const calls = join(desk.folder, "calls");
    writeFileSync(
      handler,
      `import { appendFileSync } from "node:fs"; export default () => appendFileSync(${JSON.stringify(calls)}, ".");`,
    );
    writeFileSync(
      desk.feed,
      `export const live = true;
    export default async (market, onTick) => {
      for (let i = 0; i < ${TICKS}; i++) {
        if (i % 3 === 0) await new Promise((resolve) => setTimeout(resolve, 2));
        market.advance({ seconds: 1.7e9, nanos: i * 1e6 });
        market.setBook([[100, 2 + Math.sin(i)]], [[100.01, 2 + Math.cos(1.7 * i)]]);
        onTick();
      }
    };`,
    );
    const sleeping = await answersOf(desk, ["--feed", desk.feed]);
    expect(sleeping.filter((line) => JSON.parse(line).status === "ready").length).toBeGreaterThan(TICKS / 2);
    expect(await answersOf(desk, ["--feed", desk.feed, "--cpus", "1", "--handler", handler])).toEqual(sleeping);
    expect(readFileSync(calls, "utf8")).toHaveLength(TICKS);
  },
  120_000,
);
