import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { build } from "esbuild";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { buildFile } from "../../src/compiler/build.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { compile } from "../../src/index.ts";
import { encodeBundle } from "../../src/runtime/bundle.ts";
import { example } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";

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
  const server = createServer(({ url = "" }, response) => {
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
    files.set("/browser/page.bundle.js", await bundled(example("browser/page.js")));
    files.set("/pretick.js", await bundled("pretick"));
    files.set("/signal.onnx", readFileSync(SIGNAL));
    files.set("/both.ptk", await bundleFor("wasm", "baseline"));
    files.set("/native.ptk", await bundleFor("baseline"));
    await once(server.listen(0, "127.0.0.1"), "listening");
    browser = await chromium.launch({
      executablePath: execute(ROOT, "sh", "-c", "command -v chromium").trim(),
      args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
    });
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
    ['compile("/signal.onnx", { backend: "native" })', "cannot run native code"],
  ])("%s is refused", (call, message) => expect(inPage(`await ${call}`)).rejects.toThrow(message));
});
