// Runs the examples of the manual of 0.1.0 on today's package, with that release's examples folder.
// Those that today's manual still has are left to test/docs, unless PRETICK_WHOLE_MANUAL is set.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { defined } from "../../src/base/errors.ts";
import { type Example, examplesIn, examplesOf, excuseFor, PAGES, runExample, TOOLS } from "../docs/pages.ts";
import { newProject, run } from "../docs/project.ts";
import { freePorts } from "../fleet/cluster-support.ts";
import { launchChromium } from "../support/layout.ts";
import { ROOT } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";
import { FILES, jsonOf, textOf, unpack } from "./fixtures.ts";

const withoutComments = (code: string): string => code.replace(/ +\/\/ .*/g, "");
const todaysCode = new Set(PAGES.flatMap(examplesOf).map(({ code }) => withoutComments(code)));

function hasChanged({ code }: Example): boolean {
  const named = (code.match(/examples\/[\w./-]+/g) ?? []).filter((file) => `manual/${file}` in FILES);
  const differs = (file: string) =>
    !existsSync(join(ROOT, file)) || !readFileSync(join(ROOT, file)).equals(FILES[`manual/${file}`]);
  return !todaysCode.has(withoutComments(code)) || named.some(differs);
}

/** The pipeline names no feed, so that nothing can call the exchange. */
function oldProject(): string {
  const folder = newProject();
  rmSync(join(folder, "examples"), { recursive: true });
  unpack("manual/examples", join(folder, "examples"));
  const { feed, ...pipeline } = jsonOf("manual/examples/binance/pipeline.json");
  writeFileSync(join(folder, "examples/binance/pipeline.json"), JSON.stringify(pipeline));
  return folder;
}

/** test/docs may be using the usual ports, so each page gets its own. */
function onPorts(code: string, [http, broker]: number[]): string {
  const url = `nats://127.0.0.1:${broker}`;
  return code
    .replace(/ --port \d+/, "")
    .replace("127.0.0.1:8000", `127.0.0.1:${http}`)
    .replace(/^nats-server .*/, `$& -p ${broker}`)
    .replace(/pretick serve \S+\.(onnx|ptk).*/, `$& --port ${http} --grpc-port 0`)
    .replace(/pretick (serve \S+\.json|fleet (demo|control)).*/, "$& --port 0")
    .replace(/pretick (serve .*--trust|fleet (?!init|demo)).*/, `$& --broker ${url}`)
    .replace("{ keyring, ", `{ broker: "${url}", keyring, `);
}

/** Makes up books and trades, and ends the program after 50 books. It connects to nothing. */
const CCXT = `
let step = 0;
const after = (millis, value) => new Promise((resolve) => setTimeout(resolve, millis, value));
export default { pro: { stub: class {
  watchOrderBook() {
    if (++step > 50) process.exit(0);
    return after(2, { bids: [[100 + step, 2]], asks: [[101 + step, 1]] });
  }
  watchTrades() { return after(5, [{ side: "buy", amount: 1 }]); }
} } };`;

describeWith([...TOOLS, "hash chromium"], "the examples of 0.1.0:", () => {
  for (const page of Object.keys(FILES).filter((name) => /^manual\/.*\.md$/.test(name))) {
    const examples = examplesIn(textOf(page)).filter((example) => !excuseFor(example));
    // An example may need what those before it have made.
    const needed = process.env.PRETICK_WHOLE_MANUAL
      ? examples
      : examples.slice(0, examples.findLastIndex(hasChanged) + 1);
    if (needed.length === 0) continue;
    test(page.replace("manual/", ""), async () => {
      const [folder, ports] = [oldProject(), await freePorts(2)];
      for (const { language, code } of needed) await runExample(folder, { language, code: onPorts(code, ports) });
    });
  }

  test("signal.js, and ccxt-feed.js on a stand-in for ccxt", async () => {
    const folder = oldProject();
    mkdirSync(join(folder, "node_modules/ccxt"));
    for (const path of ["package.json", "node_modules/ccxt/package.json"])
      writeFileSync(join(folder, path), '{ "type": "module" }');
    writeFileSync(join(folder, "node_modules/ccxt/index.js"), CCXT);
    await run(folder, "node examples/signal.js && node examples/ccxt-feed.js stub BTC/USD");
  });

  test("browser/page.js answers a tick", async () => {
    const [folder, ports] = [oldProject(), await freePorts(2)];
    const { code } = defined(examplesIn(textOf("manual/docs/webassembly.md")).at(-1));
    await runExample(folder, { language: "sh", code: onPorts(code, ports) });
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${ports[0]}/browser/`);
    await page.click("#tick");
    expect(await page.textContent("#odds")).toMatch(/^tick 17:( 0\.\d+){3}$/);
  });
});
