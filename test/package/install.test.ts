import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { example, ROOT, scratchFolder } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";

const CONSUMER = `
import { loadPipeline } from "pretick/market";
await loadPipeline({ features: ["mid"] });
import { compile, type Session } from "pretick";
import * as ort from "pretick/onnxruntime";
const options: ort.InferenceSession.SessionOptions = { executionProviders: ["cpu"] };
await ort.InferenceSession.create("node_modules/pretick/examples/signal.onnx", options);
const session: Session = (await compile("node_modules/pretick/examples/signal.onnx")).createSession();
session.inputs.ticks.set([1, 2, 3]);
const total: number = session.run().odds.reduce((sum, odds) => sum + odds);
console.log(total.toFixed(3));
`;

function expectToWorkFrom(specifier: string): void {
  const app = scratchFolder();
  writeFileSync(join(app, "package.json"), JSON.stringify({ type: "module", private: true }));
  writeFileSync(join(app, "main.ts"), CONSUMER);
  execute(app, "npm", "install", specifier);

  execute(app, join(ROOT, "node_modules/.bin/tsc"), "--strict", "--module", "nodenext", "main.ts");
  expect(execute(app, "node", "main.js")).toBe("1.000\n");

  const replay = ["--no", "pretick", "replay", example("binance/pipeline.json"), "--synthetic", "--report", "r.html"];
  expect(execute(app, "npx", ...replay)).toContain("SYNTHETIC");

  const run = ["--no", "pretick", "run", example("signal.onnx"), "--input", example("ticks.csv")];
  expect(execute(app, "npx", ...run, "--expect", example("odds.json"))).toContain("passed");
  expect(() => execute(app, "npx", ...run, "--against", "onnxruntime")).toThrow("needs the package onnxruntime-node");
}

test("works when installed from a packed archive", () => {
  const folder = scratchFolder();
  const archive = execute(ROOT, "npm", "pack", "--silent", "--pack-destination", folder).trim();
  expectToWorkFrom(join(folder, archive));
});

test("works when installed from a git URL", () => {
  expectToWorkFrom(`git+file://${ROOT}`);
});

test("the lock file names no registry", () => {
  expect(readFileSync(join(ROOT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});

// Older npm ignores `allowScripts`, and runs a script if the lock file says `hasInstallScript`. The denied scripts download
// things, so delete that line again whenever npm has written it for one of them.
test("the lock file marks the install scripts that package.json allows, and no others", () => {
  const read = (name: string) => JSON.parse(readFileSync(join(ROOT, name), "utf8"));
  const packages = Object.entries<{ hasInstallScript?: boolean; os?: string[] }>(read("package-lock.json").packages);
  const marked = packages.filter(([, { hasInstallScript, os }]) => hasInstallScript && (os?.includes("linux") ?? true));
  const allowed = Object.entries(read("package.json").allowScripts).filter(([, isAllowed]) => isAllowed);
  expect(marked.map(([path]) => path)).toEqual(allowed.map(([name]) => `node_modules/${name}`));
});
