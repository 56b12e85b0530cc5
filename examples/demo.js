// `npm run demo`: runs one pipeline file live, over history and as a C library, compares the bits, and times the answers.
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { decode, loadPipeline, syntheticFeed } from "pretick/market";

const PIPELINE = fileURLToPath(new URL("binance/pipeline.json", import.meta.url));
const ENGINE = fileURLToPath(new URL("demo.c", import.meta.url));
const PRETICK = fileURLToPath(new URL("dist/cli/main.js", import.meta.resolve("pretick/package.json")));
const CC = process.env.CC ?? "cc";
const FEED_SECONDS = 60;
const BURST = { messages: 20, microsApart: 1 };

/** Each way of running gives its rows in one array: a score and the features, row after row. */
async function liveRows(plan, feed) {
  const values = [];
  await plan.create().run(feed, ({ score, features }) => values.push(score, ...features.row));
  return Float64Array.from(values);
}

function historyRows(table) {
  const columns = [table.score, ...table.features];
  const valueAt = (_, i) => columns[i % columns.length][Math.floor(i / columns.length)];
  return Float64Array.from({ length: table.rows * columns.length }, valueAt);
}

/** Builds the library, and runs demo.c on it. Returns its rows, and p50 and p99 for lone messages and for bursts. */
function runInC(events) {
  const folder = mkdtempSync(join(tmpdir(), "pretick-demo-"));
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: "utf8", stdio: "pipe" });
  try {
    run(process.execPath, PRETICK, "build", PIPELINE, "--emit", "c", "--name", "demo", "-o", ".");
    run("make", `-j${availableParallelism()}`, "-f", "demo.mk");
    run(CC, "-O2", "-I.", ENGINE, "libdemo_pipeline.a", "-lm", "-o", "demo");
    writeFileSync(join(folder, "events"), events);
    const lines = run("./demo", "events", "rows", `${BURST.messages}`, `${BURST.microsApart}`).split("\n", 2);
    const [alone, inBursts] = lines.map((line) => line.split(" ").map(Number));
    return { rows: new Float64Array(new Uint8Array(readFileSync(join(folder, "rows"))).buffer), alone, inBursts };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** p50 and p99 in microseconds. Messages come back to back, so each takes the time since the answer before it. */
async function timeLive(plan, feed, messages) {
  const times = new Float64Array(messages);
  let [scored, before] = [0, 0];
  await plan.create().run(feed, ({ status }) => {
    const now = performance.now();
    if (status === "ready") times[scored++] = 1000 * (now - before);
    before = now;
  });
  const sorted = times.subarray(0, scored).sort();
  return [0.5, 0.99].map((share) => sorted[Math.floor(share * scored)]);
}

/** JavaScript does not keep a NaN's sign and payload, so all NaNs count as one. */
function hashOf(rows) {
  const values = rows.map((value) => (Number.isNaN(value) ? Number.NaN : value));
  return createHash("sha256").update(values).digest("hex");
}

const count = (number) => number.toLocaleString("en-US");
const show = (label, text) => console.log(`  ${label.padEnd(11)}${text}`);
const showRow = (label, text, cells) => show(label, `${text.padEnd(56)}${cells}`);
const showTimes = (label, text, times) =>
  showRow(label, text, times.map((micros) => `${micros.toFixed(2)} µs`.padStart(10)).join(""));

const start = performance.now();
const plan = await loadPipeline(PIPELINE);
const seconds = (performance.now() - start) / 1000;
const { feed: venue, features, model } = plan.config;
const { machine, parameters } = plan.model.explain();
console.log("One file, examples/binance/pipeline.json, describes a signal.");
show("book", `${venue.symbol} on ${venue.exchange}, played here from ${FEED_SECONDS} s of generated messages`);
for (let i = 0; i < features.length; i += 4) show(i === 0 ? "features" : "", features.slice(i, i + 4).join("  "));
show("model", `${model.file}, with ${count(parameters)} parameters`);
show("code", `for ${machine.instructionSet}, ready in ${seconds.toFixed(1)} s; it is compiled once, and then cached`);

const feed = syntheticFeed(FEED_SECONDS);
const events = await decode(plan, feed);
const table = plan.create().process(events);
const scored = table.score.filter(Number.isFinite).length;
const missingTool = [CC, "make"].find((tool) => spawnSync(tool, ["--version"]).error);
const inC = missingTool ? undefined : runInC(events);
const ways = [
  ["live", "Node, one JSON message at a time", await liveRows(plan, feed)],
  ["history", "Node, all events in one call", historyRows(table)],
  ...(inC ? [["C library", "from `pretick build --emit c`, in a C program", inC.rows]] : []),
];
console.log(`\n${`${count(table.rows)} messages give ${count(scored)} scores.`.padEnd(69)}hash of all rows`);
const hashes = ways.map(([, , rows]) => hashOf(rows));
for (const [i, [label, text]] of ways.entries()) showRow(label, text, hashes[i].slice(0, 20));
if (missingTool) show("C library", `left out, because ${missingTool} is not installed`);
if (scored === 0 || new Set(hashes).size > 1) {
  console.error(scored === 0 ? "No row has a score." : "The bits differ.");
  process.exit(1);
}
console.log("  Every feature and every score has the same bits.");

console.log(`\n${"From a message to its signal, through book, features and model:".padEnd(69)}       p50       p99`);
if (inC) {
  showTimes("C library", "a message alone", inC.alone);
  showTimes("C library", `bursts of ${BURST.messages}, ${BURST.microsApart} µs apart, waiting included`, inC.inBursts);
}
showTimes("Node", "back to back, parsing the JSON included", await timeLive(plan, feed, table.rows));
console.log(`  Measured just now, on one core of: ${cpus()[0]?.model.trim() ?? "this machine"}`);
