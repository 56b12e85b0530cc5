import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { build } from "esbuild";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import { buildFile } from "../../src/compiler/build.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { compile } from "../../src/index.ts";
import { encodeBundle } from "../../src/runtime/bundle.ts";
import { launchChromium, layoutFaults } from "../support/layout.ts";
import { example } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

const ROOT = join(import.meta.dirname, "../..");
const SIGNAL = example("signal.onnx");
const WINDOW = { window: { ticks: 1 } };

/** Bundles as a user's bundler would: the package's own `browser` export, but from the sources. Node's modules fail it. */
async function bundled(entry: string): Promise<string> {
  const { exports } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const pretick = join(ROOT, exports["."].browser.replace("dist", "src").replace(/js$/, "ts"));
  const options = { bundle: true, format: "esm", platform: "browser", write: false } as const;
  return (await build({ ...options, entryPoints: [entry], alias: { pretick } })).outputFiles[0].text;
}

async function bundleFor(...targets: ("baseline" | "wasm")[]): Promise<Uint8Array> {
  return encodeBundle((await buildFile(openModelFile(SIGNAL), WINDOW, targets)).artifacts);
}

describeWith(["chromium --version"], "in Chromium", () => {
  const files = new Map<string, string | Uint8Array>();
  /** Paths that are answered in some other way, during one test. */
  const outages = new Map<string, (response: ServerResponse) => unknown>();
  const server = createServer(({ url = "" }, response) => {
    const outage = outages.get(url);
    if (outage) return void outage(response);
    response.writeHead(files.has(url) ? 200 : 404, {
      "content-type": url.endsWith(".js") ? "text/javascript" : "text/html",
    });
    response.end(files.get(url));
  });
  let browser: Browser;
  let page: Page;
  const inPage = <T>(body: string): Promise<T> =>
    page.evaluate(`import("/pretick.js").then(async ({ compile, load }) => { ${body} })`);

  beforeAll(async () => {
    files.set("/browser/", readFileSync(example("browser/index.html")));
    files.set("/browser/page.bundle.js", await bundled(example("browser/page.ts")));
    files.set("/pretick.js", await bundled("pretick"));
    files.set("/signal.onnx", readFileSync(SIGNAL));
    files.set("/both.ptk", await bundleFor("wasm", "baseline"));
    files.set("/native.ptk", await bundleFor("baseline"));
    await once(server.listen(0, "127.0.0.1"), "listening");
    browser = await launchChromium();
    page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/browser/`);
  });

  afterAll(async () => {
    await browser?.close();
    server.close();
  });

  async function nativeStreamAfter(ticks: number) {
    const stream = (await compile(SIGNAL, WINDOW)).createStream();
    for (const tick of range(ticks)) stream.tick({ ticks: stream.inputs.ticks.map((_, i) => Math.sin(tick + 1 + i)) });
    return stream;
  }
  const closeTo = (values: Float32Array) => Array.from(values, (value) => expect.closeTo(value, 5));

  it("the example page answers as native code does, without cross-origin isolation", async () => {
    await page.click("#tick");
    const [, count, ...odds] = `${await page.textContent("#odds")}`.split(/:? /);
    expect(odds.map(Number)).toEqual(closeTo((await nativeStreamAfter(Number(count))).outputs.odds));
    expect(await page.textContent("#status")).toBe("Compiled for wasm-relaxed");
    expect(await page.evaluate("crossOriginIsolated")).toBe(false);
  });

  it.each([`compile("/signal.onnx", ${JSON.stringify(WINDOW)})`, 'load("/both.ptk")'])(
    "%s takes up a snapshot from Node",
    async (opening) => {
      const native = await nativeStreamAfter(40);
      const odds = await inPage(`
        const stream = (await ${opening}).createStream();
        stream.restore(Uint8Array.of(${native.snapshot()}));
        stream.tick({ ticks: [${native.inputs.ticks}] });
        return [...stream.outputs.odds];`);
      native.tick();
      expect(odds).toEqual(closeTo(native.outputs.odds));
    },
  );

  it.each([
    ['load("/native.ptk")', "a browser needs wasm"],
    ['compile("/missing.onnx")', "the server answered 404"],
    ['load("/browser/")', "cannot read the model /browser/: the server sent a web page"],
    ['load("/signal.onnx")', /cannot read the model \/signal.onnx: .*bundle/],
    ['compile("/signal.onnx", { backend: "native" })', "cannot run native code"],
  ])("%s is refused", (call, message) => expect(inPage(`await ${call}`)).rejects.toThrow(message));

  /** The example on a phone, with a clock that the test can move. */
  async function exampleDuring(path: string, outage: (response: ServerResponse) => unknown): Promise<Page> {
    outages.set(path, outage);
    const phone = await browser.newPage({ viewport: { width: 390, height: 800 } });
    onTestFinished(() => {
      outages.clear();
      return phone.close();
    });
    await phone.clock.install();
    await phone.goto(page.url());
    return phone;
  }

  const MODEL = readFileSync(SIGNAL);
  const half = MODEL.subarray(0, MODEL.length / 2);
  const NOT_FOUND = "<!DOCTYPE html><h1>Not found</h1>";
  const FAILED = "The model did not start: cannot read the model ../signal.onnx: ";

  it.each<[string, (response: ServerResponse) => unknown, RegExp]>([
    ["is missing", (response) => response.writeHead(404).end(NOT_FOUND), /the server answered 404/],
    ["is a 404 page with the status 200", (response) => response.end(NOT_FOUND), /a web page in its place/],
    ["is empty", (response) => response.end(), /the file is empty/],
    ["is half a file", (response) => response.end(half), /ONNX/],
    ["is another file", (response) => response.end("time,price\n1,2\n"), /ONNX/],
    ["is cut off", (response) => response.write(half, () => response.destroy()), /the connection failed/],
  ])("the example says so if its model %s", async (_, outage, cause) => {
    const phone = await exampleDuring("/signal.onnx", outage);
    const message = await phone.textContent("#status.failed");
    expect(message).toContain(FAILED);
    expect(message).toMatch(cause);
    expect(await phone.isDisabled("#tick")).toBe(true);
    expect(await layoutFaults(phone)).toEqual([]);
  });

  it.each<[string, (response: ServerResponse) => unknown]>([
    ["never answers", () => {}],
    ["stops halfway", (response) => response.write(half)],
  ])("the example gives up on a server that %s", async (_, outage) => {
    const phone = await exampleDuring("/signal.onnx", outage);
    const later = () => phone.clock.fastForward(31_000).then(() => phone.textContent("#status"));
    await expect.poll(later, { timeout: 60_000 }).toBe(`${FAILED}the server sent nothing for 30 s`);
  });

  it("the example says so if its script was not built", async () => {
    const phone = await exampleDuring("/browser/page.bundle.js", (response) => response.writeHead(404).end());
    expect(await phone.textContent("#status")).toContain("build it from page.ts");
  });
});
