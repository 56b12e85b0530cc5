// Rings in shared memory, against real programs in C, C++ and Python.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import fc from "fast-check";
import koffi from "koffi";
import { expect, it, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import type { NodeSignal } from "../../src/edge/index.ts";
import * as LAYOUT from "../../src/edge/shm/layout.ts";
import { MessageReader } from "../../src/edge/shm/message-reader.ts";
import { RingFile } from "../../src/edge/shm/ring-file.ts";
import { SignalWriter } from "../../src/edge/shm/signal-writer.ts";
import { EVENT_FLAGS, EVENT_KINDS, EVENT_OFFSETS, type EventKind, splitTime } from "../../src/market/events.ts";
import { STATUSES } from "../../src/runtime/pipeline-manifest.ts";
import { ROOT, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";
import { Desk, eventually, linear, startCommand } from "./support.ts";

const PYTHON = process.env.PRETICK_PYTHON ?? "python3";
const ENV = { ...process.env, PYTHONPATH: join(ROOT, "python"), OMP_NUM_THREADS: "1" };
const STRICT = ["-O1", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", `-I${join(ROOT, "include")}`];
const COMPILERS = { c: ["cc", "-std=c99", "-xc"], "c++": ["c++", "-std=c++11", "-xc++"] };
type Language = keyof typeof COMPILERS | "python";

function commandFor(name: string, language: Language): string[] {
  const source = join(import.meta.dirname, name);
  if (language === "python") return [PYTHON, `${source}.py`];
  const [[compiler, ...flags], program] = [COMPILERS[language], join(scratchFolder(), name)];
  execFileSync(compiler, [...flags, ...STRICT, `${source}.c`, "-o", program]);
  return [program];
}

/** Runs a program that prints lines of JSON, until the test ends. */
function start([program, ...args]: readonly string[]) {
  const child = spawn(program, args, { env: ENV, stdio: ["pipe", "pipe", "inherit"] });
  const lines: unknown[][] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(JSON.parse(line)));
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, lines, closed: once(child, "close") };
}

const asRead = ({ pipeline, symbol = "", sequence, time, status, side, score, release }: NodeSignal): unknown[] => [
  pipeline,
  symbol,
  sequence,
  time,
  STATUSES.indexOf(status),
  side,
  score,
  release ?? "",
];
const bySymbol = (rows: readonly unknown[][]) =>
  rows.toSorted((a, b) => `${a[0]}${a[1]}`.localeCompare(`${b[0]}${b[1]}`));

/** Each field follows from the sequence number, so a torn record shows. */
function writerOf(file: RingFile): (count: number) => void {
  const writer = new SignalWriter(
    { address: file.addressOf(0), capacity: file.capacity, pipeline: 0, allTicks: true },
    0,
  );
  let sequence = 0;
  const copyTime = (to: Int32Array, at: number): void => to.set([sequence, 0], at);
  return (count) => {
    for (const end = sequence + count; sequence < end; sequence++)
      writer.write({
        index: 0,
        sequence,
        release: `r${sequence}`,
        serving: { status: "ready", score: sequence, side: -1, copyTime },
      });
  };
}

type Sent = readonly [kind: EventKind | number, price?: number, size?: number, instrument?: number];
let clock = 1_700_000_000_000_000_000n;

function message(symbol: number, events: readonly Sent[], { ends = true, time = ++clock } = {}): Buffer {
  return Buffer.concat(
    events.map(([kind, price = 0, size = 0, instrument = 0], i) => {
      const record = Buffer.alloc(36);
      const event = record.subarray(4);
      record.writeInt32LE(symbol);
      event.writeBigInt64LE(time, EVENT_OFFSETS.time);
      event.writeDoubleLE(price, EVENT_OFFSETS.price);
      event.writeDoubleLE(size, EVENT_OFFSETS.size);
      event[EVENT_OFFSETS.kind] = typeof kind === "number" ? kind : EVENT_KINDS[kind];
      event[EVENT_OFFSETS.flags] = ends && i === events.length - 1 ? EVENT_FLAGS.end : 0;
      event.writeUInt16LE(instrument, EVENT_OFFSETS.instrument);
      return record;
    }),
  );
}

const book = (bidSize: number, instrument = 0): Sent[] => [
  ["clear", 0, 0, instrument],
  ["bid", 100, bidSize, instrument],
  ["ask", 101, 1, instrument],
];

async function startSender(command: readonly string[], path: string, capacity: number, symbols: string[] = []) {
  const sender = start([...command, path, String(capacity), ...symbols]);
  await eventually(() => expect(sender.lines).toContain("open"));
  const send = (...messages: Buffer[]): void => void sender.child.stdin.write(Buffer.concat(messages));
  const wanted = (times: number) => eventually(() => expect(sender.lines.length).toBeGreaterThan(times));
  return { ...sender, send, wanted };
}

function serveRing(desk: Desk, ring: string, ...flags: string[]) {
  const node = startCommand([
    "serve",
    desk.pipeline,
    "--dir",
    desk.dir,
    "--all-ticks",
    "--feed",
    `ring:${ring}`,
    ...flags,
  ]);
  const signals: NodeSignal[] = [];
  createInterface(node.child.stdout).on("line", (line) => signals.push(JSON.parse(line)));
  /** The score, or else the status, of each tick since the last call. */
  const next = async (count: number): Promise<unknown[]> => {
    await eventually(() => expect(signals.length, JSON.stringify(node.log)).toBeGreaterThanOrEqual(count));
    const taken = signals.splice(0).map(({ symbol = "", status, score }) => `${symbol} ${score ?? status}`.trim());
    return taken.toSorted((a, b) => (a.includes(" ") ? a[0].localeCompare(b[0]) : 0));
  };
  const logged = (text: RegExp) => eventually(() => expect(JSON.stringify(node.log)).toMatch(text));
  return { ...node, next, logged };
}

it("splits any time exactly", () => {
  const property = fc.property(fc.bigInt(0n, 2n ** 62n), fc.constantFrom(1n, 10n ** 9n), (any, step) => {
    const [time, split] = [any - (any % step), { seconds: 0, nanos: 0 }];
    splitTime(Number(BigInt.asIntN(32, time)), Number(time >> 32n), split);
    expect(split).toEqual({ seconds: Number(time / 10n ** 9n), nanos: Number(time % 10n ** 9n) });
  });
  fc.assert(property, { seed: 1 });
});

describeWith(["cc --version", "c++ --version", `${PYTHON} -c "import numpy"`], "rings", () => {
  it("have one layout in TypeScript, C and Python", () => {
    const snake = (name: string): string => name.replace(/(?=[A-Z])|-/g, "_").toLowerCase();
    const structs = {
      header: LAYOUT.HEADER,
      signal: { ...LAYOUT.RECORD, ...LAYOUT.SIGNAL },
      sent_event: { ...LAYOUT.RECORD, ...LAYOUT.SENT_EVENT },
      event: EVENT_OFFSETS,
    };
    const statuses = Object.fromEntries(STATUSES.map((name, i) => [`status_${name}`, i]));
    const constants = {
      ...EVENT_KINDS,
      ...EVENT_FLAGS,
      ...LAYOUT.RING_KINDS,
      ...statuses,
      version: LAYOUT.RING_VERSION,
    };
    const facts = [
      ...Object.entries(structs).flatMap(([type, fields]) =>
        Object.entries(fields).map(([name, at]) => `offsetof(pretick_ring_${type}, ${snake(name)}) == ${at}`),
      ),
      ...Object.entries(constants).map(([name, value]) => `PRETICK_RING_${snake(name).toUpperCase()} == ${value}`),
      `sizeof(pretick_ring_header) == ${LAYOUT.HEADER_BYTES} && sizeof(pretick_ring_lane) == ${LAYOUT.LANE_HEAD_BYTES}`,
      `sizeof(pretick_ring_signal) == ${LAYOUT.RECORD_BYTES} && sizeof(pretick_ring_sent_event) == ${LAYOUT.RECORD_BYTES}`,
    ];
    const input = `#include <pretick_ring.h>\n#include <stddef.h>\n${facts.map((fact) => `_Static_assert(${fact}, "");`).join("\n")}`;
    expect(spawnSync("cc", ["-std=c11", ...STRICT, "-fsyntax-only", "-xc", "-"], { input }).stderr.toString()).toBe("");
    const script = `import json; from pretick import _ring as r, _ring_file as f
print(json.dumps([{k: v[1] for k, v in t.fields.items()} for t in (f.HEADER, r.RING_SIGNAL, r.SENT_EVENT, r.EVENT)]))`;
    expect(JSON.parse(execFileSync(PYTHON, ["-c", script], { env: ENV, encoding: "utf8" }))).toMatchObject(
      Object.values(structs).map((fields) =>
        Object.fromEntries(Object.entries(fields).map(([name, at]) => [snake(name), at])),
      ),
    );
  });

  it("give each reader what the JSON lines say, through a reload, kill -9 and a restart", async () => {
    const desk = new Desk(linear(1)).setFeatures({ symbols: ["S1", "S2", "S3"] });
    const ring = join(desk.folder, "signals");
    desk.steer({ until: 40 });
    const served = await desk.serve(["--threads", "2", "--ring", ring]);
    const readers = (["c", "c++", "python"] as const).map((one) =>
      start([...commandFor("ring_reader", one), ring, "again"]),
    );
    expect(statSync(ring).mode & 0o777).toBe(0o600);
    expect(() => RingFile.create(ring, "signals", [], 1, 16)).toThrow(/written by another node/);
    await eventually(() => expect(served.signals).toHaveLength(120));
    desk.setModel(linear(2));
    await served.reload();
    desk.steer({ until: 80 });
    await eventually(() =>
      expect([served.signals, ...readers.map(({ lines }) => lines)].map(({ length }) => length)).toEqual([
        240, 240, 240, 240,
      ]),
    );
    expect(new Set(served.signals.map(({ release }) => release)).size).toBe(2);
    for (const { lines } of readers) expect(bySymbol(lines.splice(0))).toEqual(bySymbol(served.signals.map(asRead)));
    await served.kill();
    for (const { lines } of readers) await eventually(() => expect(lines).toEqual([["died", 0]]));

    // Without --all-ticks, and with a second pipeline.
    const other = join(desk.folder, "other.json");
    writeFileSync(
      other,
      JSON.stringify({ ...JSON.parse(readFileSync(desk.pipeline, "utf8")), name: "beta", symbols: undefined }),
    );
    desk.steer({ until: 30, end: true });
    const out = join(desk.folder, "out.jsonl");
    const again = startCommand([
      "serve",
      desk.pipeline,
      other,
      "--feed",
      desk.feed,
      "--dir",
      desk.dir,
      "--ring",
      ring,
      "--signals-out",
      out,
    ]);
    expect(await again.closed).toEqual([0, null]);
    for (const { lines } of readers) await eventually(() => expect(lines.at(-1)).toEqual(["restarted"]));
    const late = start([readers[0].child.spawnfile, ring]);
    await late.closed;
    expect(late.lines.pop()).toEqual(["stopped", 0]);
    const written = readFileSync(out, "utf8")
      .trim()
      .split("\n")
      .map((line) => asRead(JSON.parse(line)));
    expect(written.length).toBeGreaterThan(40);
    expect(bySymbol(late.lines)).toEqual(bySymbol(written));
  });

  it.each(["c", "python"] as const)(
    "count what a reader in %s misses, and never give it a torn record",
    async (language) => {
      const ring = join(scratchFolder(), "signals");
      const file = RingFile.create(ring, "signals", ["p", "s"], 1, 64);
      const write = writerOf(file);
      write(1000);
      const { lines, closed } = start([...commandFor("ring_reader", language), ring]);
      await eventually(() => expect(lines).toHaveLength(32));
      write(500_000);
      file.markStopped();
      file.close();
      await closed;
      expect(lines.pop()).toEqual(["stopped", 501_000 - lines.length]);
      const sequences = lines.map((line) => line[2] as number);
      expect(lines).toEqual(sequences.map((n) => ["p", "s", n, `${n}`, 0, -1, n, `r${n}`]));
      expect(sequences.every((n, i) => i === 0 || n > sequences[i - 1])).toBe(true);
      expect(sequences.at(-1)).toBe(500_999);
    },
  );

  it("refuse links, other files, open permissions and damage, and replace none of them", () => {
    const folder = scratchFolder();
    const [ring, link, text, open, cut] = ["ring", "link", "text", "open", "cut"].map((name) => join(folder, name));
    for (const path of [ring, open, cut]) RingFile.create(path, "signals", ["p"], 1, 16).close();
    symlinkSync(ring, link);
    writeFileSync(text, "mine", { mode: 0o600 });
    chmodSync(open, 0o644);
    truncateSync(cut, 512);
    const [[reader], [sender]] = [commandFor("ring_reader", "c"), commandFor("ring_sender", "c")];
    const reasons = [/symbolic link/, /other kind of file/, /closed to all others/, /damaged/];
    const paths = [link, text, open, cut];
    const script = `import sys, pretick
for path in sys.argv[1:]:
    try: pretick.SignalRing(path)
    except pretick.PretickError as error: print(error)`;
    const said = execFileSync(PYTHON, ["-c", script, ...paths], { env: ENV, encoding: "utf8" }).split("\n");
    for (const [i, path] of paths.entries()) {
      expect(said[i]).toMatch(reasons[i]);
      expect(() =>
        path === cut ? RingFile.open(path, "signals") : RingFile.create(path, "signals", [], 1, 16),
      ).toThrow(reasons[i]);
      expect([spawnSync(reader, [path]).status, spawnSync(sender, [path, "16"]).status]).toEqual([1, 1]);
    }
    expect(readFileSync(text, "utf8")).toBe("mine");
    expect(readdirSync(folder)).toHaveLength(5);
  });

  it("stop a node at its start if there is no room for them", async () => {
    const desk = new Desk(linear(1));
    const starting = desk.serve(["--ring", join(desk.folder, "signals")], { fullDisk: true });
    await expect(starting).rejects.toThrow(/ring .* cannot be made/);
    expect(readdirSync(desk.folder).filter((name) => name.startsWith("signals"))).toEqual([]);
  });

  it("give only whole messages, whenever they overflow", async () => {
    const ring = join(scratchFolder(), "events");
    const sender = await startSender(commandFor("ring_sender", "c"), ring, 16);
    const file = RingFile.open(ring, "events") as RingFile;
    const reader = new MessageReader(file.addressOf(0), 16);
    const last = new BigUint64Array(koffi.view(BigInt(file.addressOf(0)), 8));
    const levels = (count: number): Sent[] => range(count).map((i) => ["bid", i, count]);
    let sent = 0;
    const arrivals = async (...messages: Buffer[]): Promise<unknown[]> => {
      sender.send(...messages);
      sent += Buffer.concat(messages).length / 36;
      await eventually(() => expect(Number(last[0])).toBe(sent));
      const all: unknown[] = [];
      for (let one = reader.read(); one !== "nothing"; one = reader.read())
        all.push(one === "message" ? reader.count : one === "lost" ? -reader.missed : one);
      return all;
    };
    const begun = (count: number): Buffer => message(0, levels(count), { ends: false });
    expect(await arrivals(message(0, levels(13)), begun(3))).toEqual([13]);
    expect(await arrivals(message(0, levels(14)))).toEqual([17]);
    expect(await arrivals(message(0, levels(10)), begun(7))).toEqual([-17]);
    expect(await arrivals(message(0, levels(2)), message(0, levels(5)))).toEqual([5]);
    expect(await arrivals(begun(1), message(1, levels(2)), message(0, levels(1)))).toEqual(["mixed", 1]);
    file.close();
  });

  it("feed a node from C, where a bad event, an overflow and the sender's death are gaps", async () => {
    const desk = new Desk(linear(1));
    const [ring, command] = [join(desk.folder, "events"), commandFor("ring_sender", "c")];
    const sender = await startSender(command, ring, 64);
    sender.send(message(0, book(9)));
    const node = serveRing(desk, ring, "--coalesce");
    await sender.wanted(1);
    const tick = (...messages: Buffer[]) => {
      sender.send(...messages);
      return node.next(1);
    };
    // What was sent before the node started makes no signal.
    expect(await tick(message(0, [["bid", 100, 7]]))).toEqual(["warming"]);
    expect(await tick(message(0, book(3)))).toEqual(["0.5"]);
    const recover = async (): Promise<void> => {
      expect(await tick(message(0, [["bid", 100, 7]]))).toEqual(["gap"]);
      expect(await tick(message(0, book(3)))).toEqual(["0.5"]);
    };
    expect(await tick(message(0, [["bid", 100, 7]]))).toEqual(["0.75"]);
    // A quote from before a gap must not stand in for the book.
    expect(
      await tick(
        message(0, [
          ["bidQuote", 100, 1],
          ["askQuote", 101, 1],
        ]),
      ),
    ).toEqual(["0"]);
    const bad = [
      message(0, [["bid", 100, 5], [99]]),
      message(0, [["bid", Number.NaN, 5]]),
      message(0, [["buy", 100, -1]]),
      message(0, [["bid", 100, 5, 1]]),
      message(0, [["column", 1]]),
      message(0, [["bid", 100, 5]], { time: 5n }),
      message(0, [["bid", 100, 5]], { time: 2n ** 62n }),
      message(1, [["bid", 100, 5]]),
    ];
    for (const [i, one] of bad.entries()) {
      expect(await tick(one)).toEqual(["gap"]);
      await sender.wanted(2 + i);
      await recover();
    }
    await node.logged(/is refused: an event has an unknown kind: 99/);

    node.child.kill("SIGSTOP");
    const threads = `/proc/${node.child.pid}/task`;
    await eventually(() => {
      for (const id of readdirSync(threads)) expect(readFileSync(join(threads, id, "stat"), "utf8")).toContain(") T ");
    });
    const file = RingFile.open(ring, "events") as RingFile;
    const counter = new MessageReader(file.addressOf(0), 64);
    counter.skip();
    let unread = 0;
    sender.send(...range(100).map(() => message(0, [["bidChange", 100, 1]])));
    await eventually(() => {
      unread += counter.skip();
      expect(unread).toBe(100);
    }).finally(() => node.child.kill("SIGCONT"));
    file.close();
    expect(await node.next(1)).toEqual(["gap"]);
    await recover();

    sender.child.kill("SIGKILL");
    expect(await node.next(1)).toEqual(["gap"]);
    await node.logged(/sender of the ring .* has died/);
    const second = await startSender(command, ring, 64);
    second.send(message(0, book(7)));
    expect(await node.next(1)).toEqual(["0.75"]);
  });

  it("feed several symbols and instruments from Python, on threads that poll and still obey", async () => {
    const features = ["imbalance(1)", "lead.bidSize(1)"];
    const model = { ...linear(1), initializers: { w: { dims: [2, 1], data: [1, 10] } } };
    const desk = new Desk(model).setFeatures({ features, symbols: ["A", "B"], instruments: { own: {}, lead: {} } });
    const ring = join(desk.folder, "events");
    const cpus = readFileSync("/proc/self/status", "utf8").match(/Cpus_allowed_list:\s*(\d+)[-,]/);
    const node = serveRing(desk, ring, ...(cpus ? ["--cpus", cpus[1]] : []));
    await node.logged(/"started"/);
    const sender = await startSender(commandFor("ring_sender", "python"), ring, 16, ["other", "B", "A"]);
    sender.send(
      message(LAYOUT.EVERY_SYMBOL, book(2, 1)),
      message(0, book(9)),
      message(1, book(3)),
      message(2, book(7)),
    );
    expect(await node.next(4)).toEqual(["A warming", "A 20.75", "B warming", "B 20.5"]);
    sender.send(
      message(1, [["ask", 101, Number.NaN]]),
      message(2, book(1)),
      message(LAYOUT.EVERY_SYMBOL, [["bid", 100, 3, 1]]),
    );
    expect(await node.next(4)).toEqual(["A 20", "A 30", "B gap", "B gap"]);
    await node.logged(/a message for B is refused: a level or a quote has NaN/);

    desk.setModel({ ...model, initializers: { w: { dims: [2, 1], data: [1, 100] } } });
    node.child.kill("SIGHUP");
    await eventually(async () => {
      sender.send(message(2, book(1)));
      expect(await node.next(1)).toEqual(["A 300"]);
    });
    sender.child.stdin.end();
    expect(await node.next(2)).toEqual(["A gap", "B gap"]);
    await node.logged(/has stopped/);
    node.child.kill("SIGTERM");
    expect(await node.closed).toEqual([0, null]);
  });
});
