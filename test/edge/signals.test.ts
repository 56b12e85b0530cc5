import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, it, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import { SIGNALS_KEPT } from "../../src/edge/hot/signal-ring.ts";
import { ROOM } from "../../src/edge/output/sink-queue.ts";
import { syntheticLines } from "../../src/market/feeds/synthetic.ts";
import { ROOT, scratchFile } from "../support/scratch.ts";
import { Desk, eventually, linear, startCommand } from "./support.ts";

/** A desk whose feed module runs `body`, in which `tick(i)` signals if `i` is a multiple of `every`. */
function deskWith(body: string, { every = 1, top = "", time = "{ seconds: 1_700_000_000, nanos: i }" } = {}) {
  const desk = new Desk(linear(1));
  writeFileSync(
    desk.feed,
    `import { writeFileSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    ${top}
    export default async (market, onTick) => {
      const mark = () => writeFileSync(${JSON.stringify(join(desk.folder, "mark"))}, "");
      const tick = (i) => {
        market.advance(${time});
        market.setBook([[99, i % ${every} === 0 ? 9 : 1]], [[101, 1]]);
        onTick();
      };
      ${body}
    };`,
  );
  const args = ["serve", desk.pipeline, "--feed", desk.feed, "--dir", desk.dir];
  const lost = (kind: string) =>
    desk.record.reduce((sum, entry) => sum + (entry.event === "lost" ? entry[kind] : 0), 0);
  return { desk, args, lost, isMarked: () => existsSync(join(desk.folder, "mark")) };
}

const NOW = "{ seconds: Math.floor(Date.now() / 1000), nanos: 0 }";
const LIVE = "export const live = true;";
const ticks = (count: number) => `for (let i = 0; i < ${count}; i++) tick(i); mark();`;

const parse = (chunks: Buffer[]) =>
  Buffer.concat(chunks)
    .toString()
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

const countsUp = (lines: { sequence: number }[], step = 1) => lines.every(({ sequence }, i) => sequence === i * step);

const addressOf = (log: Record<string, string>[]) =>
  eventually(() => log.filter(({ msg }) => msg === "started")[0].http);

describe("a feed that can wait", () => {
  it.each([
    ["of the past", undefined],
    ["of the present", NOW],
  ])("loses nothing behind a stalled reader, though unpaced, with times %s", async (_, time) => {
    const { args, isMarked, desk } = deskWith(ticks(100_000), { time });
    const { child, closed, log } = startCommand(args);
    await addressOf(log);
    await sleep(1000);
    expect(isMarked()).toBe(false);
    const lines = parse(await child.stdout.toArray());
    expect([lines.length, countsUp(lines), await closed]).toEqual([100_000, true, [0, null]]);
    expect(desk.record.map(({ event }) => event)).toEqual(["accepted", "serving"]);
  });

  it("answers each tick of a recording, even with --coalesce", async () => {
    const desk = new Desk(linear(1));
    const recording = scratchFile("ticks.txt", [...syntheticLines(2)].join(""));
    const flags = ["--feed", recording, "--speed", "Infinity", "--dir", desk.dir, "--coalesce", "--all-ticks"];
    const lines = parse(await startCommand(["serve", desk.pipeline, ...flags]).child.stdout.toArray());
    const ready = lines.filter(({ status }) => status === "ready");
    expect(ready.length).toBeGreaterThan(100);
    expect(ready.filter(({ score }) => score === null)).toEqual([]);
  });

  it("keeps its last signals for a named pipe that has no reader yet", async () => {
    const { args, desk, isMarked } = deskWith(ticks(10));
    const pipe = join(desk.folder, "pipe");
    execFileSync("mkfifo", [pipe]);
    const { closed } = startCommand([...args, "--signals-out", pipe]);
    await eventually(() => expect(isMarked()).toBe(true));
    await sleep(300);
    expect(parse(await createReadStream(pipe).toArray())).toHaveLength(10);
    expect(await closed).toEqual([0, null]);
  });

  it("stops, and says so everywhere, when its signals cannot be written", async () => {
    const { args, lost } = deskWith("for (let i = 0; i < 100; i++) tick(i); await sleep(1e6);");
    const { closed, log } = startCommand([...args, "--signals-out", "/dev/full", "--port", "0"]);
    const http = await addressOf(log);
    await eventually(async () => expect((await fetch(`${http}/health`)).status).toBe(503));
    expect(await closed).toEqual([1, null]);
    expect(log.at(-1)?.msg).toMatch(/100 signals were lost: \/dev\/full cannot be written: ENOSPC/);
    expect(lost("signals")).toBe(100);
  });
});

describe("a live feed", () => {
  it("never waits for a stalled reader, and its other ticks crowd no signal out", async () => {
    const count = 3 * ROOM.ticks;
    const body = `tick(0); await sleep(20); for (let i = 1; i < ${count}; i++) tick(i); mark(); await sleep(1e6);`;
    const { args, isMarked, lost } = deskWith(body, { every: 100, time: NOW });
    const { child, closed, log } = startCommand([...args, "--all-ticks", "--port", "0"]);
    const http = await addressOf(log);
    await eventually(() => expect(isMarked()).toBe(true));
    await eventually(async () => expect((await fetch(`${http}/health`)).status).toBe(503));
    expect(await (await fetch(`${http}/metrics`)).text()).toMatch(/^pretick_lost_ticks_total\{.*\} [1-9]/m);
    const chunks: Buffer[] = [];
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    const last = `"sequence":${count - (count % 100)},`;
    await eventually(() => expect(Buffer.concat(chunks.slice(-100)).includes(last)).toBe(true));
    child.kill("SIGTERM");
    expect(await closed).toEqual([1, null]);
    const lines = parse(chunks);
    const signals = lines.filter(({ side }) => side !== 0);
    expect([signals.length, countsUp(signals, 100)]).toEqual([Math.ceil(count / 100), true]);
    expect([lost("signals"), lost("ticks")]).toEqual([0, count - lines.length]);
  });

  /** The library's caller blocks in its first `onSignal` until the feed has run to its end. */
  async function behindBlockedListener(count: number, every: number) {
    const { desk, lost } = deskWith(ticks(count), { every, top: LIVE });
    const script = `const { startNode } = await import(process.argv[2]);
      const { existsSync } = await import("node:fs");
      const sequences = [];
      const onSignal = ({ sequence }) => {
        while (sequences.length === 0 && !existsSync("mark")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
        sequences.push(sequence);
      };
      const node = await startNode({ pipelines: ["pipeline.json"], feed: ["feed.js"], dir: "node", onSignal });
      await node.ended;
      const error = await node.close().catch(({ message }) => message);
      console.log(JSON.stringify({ sequences, error, counted: node.status().pipelines[0].signals }));`;
    writeFileSync(join(desk.folder, "main.js"), script);
    const args = ["main.js", join(ROOT, "build/edge/index.js")];
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: desk.folder, maxBuffer: 1 << 26 });
    return { ...JSON.parse(stdout), lost: lost("signals"), events: desk.record.map(({ event }) => event) };
  }

  it("keeps the signals of ticks that the ring has overwritten", async () => {
    const { sequences, error, events, counted } = await behindBlockedListener(200_000, 10);
    expect(events).toContain("unrecorded");
    expect([sequences, error, counted]).toEqual([range(20_000).map((i) => 10 * i), undefined, 20_000]);
  });

  it("counts exactly the signals that it could not keep", async () => {
    const count = SIGNALS_KEPT + 20_000;
    const { sequences, error, lost } = await behindBlockedListener(count, 1);
    expect(sequences.every((sequence: number, i: number) => i === 0 || sequence > sequences[i - 1])).toBe(true);
    expect(lost).toBe(count - sequences.length);
    expect(error).toMatch(`${lost} signals were lost`);
  });
});

describe("stopping", () => {
  it("ends a node on SIGTERM when neither its output nor its log is read, and counts what is lost", async () => {
    const { args, desk, lost } = deskWith("for (let i = 0; ; i++) tick(i);");
    const [handler, seen] = ["handler.js", "seen"].map((name) => join(desk.folder, name));
    writeFileSync(
      handler,
      `import { writeFileSync } from "node:fs";
      let count = 0;
      const save = () => writeFileSync(${JSON.stringify(seen)}, String(count));
      process.on("exit", save);
      export default () => ++count === 20_000 && save();`,
    );
    const command = [process.execPath, join(ROOT, "build/cli/main.js"), ...args, "--handler", handler];
    const pipe = join(desk.folder, "pipe");
    execFileSync("mkfifo", [pipe]);
    const child = spawn("sh", ["-c", `exec "$@" >${pipe} 2>&1`, "sh", ...command]);
    onTestFinished(() => void child.kill("SIGKILL"));
    const reader = createReadStream(pipe);
    await eventually(() => expect(existsSync(seen)).toBe(true));
    child.kill("SIGTERM");
    expect(await once(child, "exit")).toEqual([1, null]);
    const read = Buffer.concat(await reader.toArray()).toString();
    expect(read.match(/^\{"pipeline".*\}$/gm)?.length).toBe(Number(readFileSync(seen, "utf8")) - lost("signals"));
  });

  it("fails when the reader of its output goes away", async () => {
    const { args, lost } = deskWith("for (let i = 0; ; i++) tick(i);");
    const { child, closed } = startCommand(args);
    await once(child.stdout, "data");
    child.stdout.destroy();
    expect(await closed).toEqual([1, null]);
    expect(lost("signals")).toBeGreaterThan(0);
  });

  it("lets an asynchronous handler finish", async () => {
    const { args, desk } = deskWith(ticks(1));
    const [handler, seen] = ["handler.js", "seen"].map((name) => join(desk.folder, name));
    const write = `(await import("node:fs")).writeFileSync(${JSON.stringify(seen)}, "")`;
    writeFileSync(handler, `export default async () => { await new Promise((go) => setTimeout(go, 500)); ${write} };`);
    expect(await startCommand([...args, "--handler", handler, "--no-signals"]).closed).toEqual([0, null]);
    expect(existsSync(seen)).toBe(true);
  });
});

describe("starting", () => {
  it("keeps a second node out of its folder, until it is killed", async () => {
    const { args, desk } = deskWith("tick(0); await sleep(1e6);");
    const first = startCommand(args);
    await addressOf(first.log);
    const second = startCommand(args);
    expect(await second.closed).toEqual([2, null]);
    expect(second.log.at(-1)?.msg).toContain(`${desk.dir} is in use by another node`);
    first.child.stdout.resume();
    first.child.kill("SIGKILL");
    await first.closed;
    const third = startCommand([...args, "--no-signals"], { PRETICK_BROKER: "nats://127.0.0.1:1" });
    await addressOf(third.log);
  });

  it("outlasts SIGHUP while it starts, and reloads afterwards", async () => {
    const { args, desk } = deskWith("await sleep(1e6);", { top: `process.kill(process.pid, "SIGHUP");` });
    // Also as early as can be: while the program's own modules load.
    const hooks = `export const resolve = (name, context, next) => {
      if (name === "commander") process.kill(process.pid, "SIGHUP");
      return next(name, context);
    };`;
    const preload = join(desk.folder, "preload.js");
    writeFileSync(
      preload,
      `import { register } from "node:module";
      if (process.argv[2] === "serve") register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hooks)}`)});`,
    );
    const { child, closed, log } = startCommand([...args, "--no-signals"], { NODE_OPTIONS: `--import ${preload}` });
    await addressOf(log);
    await eventually(() => expect(desk.record.filter(({ event }) => event === "accepted")).toHaveLength(2));
    child.kill("SIGTERM");
    expect(await closed).toEqual([0, null]);
  });
});

describe("an error in a module of the user's", () => {
  const plugin = "export const own = () => ({ depth: 1, memory: 0, update() { null.x; } });";
  it.each([
    ["handler", "export default () => { throw new Error('no route'); };", /own\.js:1 threw Error: no route/],
    ["handler", "export default async () => { throw 'no route'; };", /own\.js.* threw 'no route'/],
    ["handler", "export default () => { setTimeout(() => JSON.parse('{')); };", /own\.js:1 threw SyntaxError/],
    ["feed", "export default async (market) => market.advance();", /own\.js:1 threw TypeError/],
    ["plugin", plugin, /own\.js:1 threw TypeError/],
  ])("is attributed to the %s: %s", async (kind, code, message) => {
    const { desk } = deskWith("tick(0); await sleep(1e6);");
    const own = join(desk.folder, "own.js");
    writeFileSync(own, code);
    const features = kind === "plugin" ? { features: ["own"], plugins: ["own.js"] } : { features: ["spread"] };
    writeFileSync(desk.pipeline, JSON.stringify(features));
    const flags = ["--feed", kind === "feed" ? own : desk.feed, ...(kind === "handler" ? ["--handler", own] : [])];
    const { closed, log } = startCommand(["serve", desk.pipeline, "--dir", desk.dir, "--no-signals", ...flags]);
    expect(await closed).toEqual([2, null]);
    expect(log.at(-1)?.msg).toMatch(message);
  });

  it("is attributed to the plugin in a replay too", async () => {
    const { desk } = deskWith("");
    writeFileSync(join(desk.folder, "own.js"), plugin);
    writeFileSync(desk.pipeline, JSON.stringify({ features: ["own"], plugins: ["own.js"] }));
    const { closed, log } = startCommand(["replay", desk.pipeline, "--synthetic"]);
    expect(await closed).toEqual([2, null]);
    expect(log.at(-1)?.msg).toMatch(/own\.js:1 threw TypeError/);
  });
});
