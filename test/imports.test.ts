import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { unique } from "../src/base/lists.ts";
import { ROOT } from "./support/scratch.ts";

/** A folder imports only from those before it. */
const LAYERS =
  `base runtime timing graph formats passes kernels targets compiler data browser onnxruntime measure quantize fpga generate index.ts
  market train service server edge fleet cli`.split(/\s+/);

const folderOf = (path: string): string => path.split("/")[1];

async function modulesOf(...entryPoints: string[]) {
  const options = { bundle: true, write: false, packages: "external", platform: "node", format: "esm" } as const;
  return (await build({ ...options, absWorkingDir: ROOT, entryPoints, outdir: "out", metafile: true })).metafile.inputs;
}

test("imports run one way", async () => {
  expect(readdirSync(join(ROOT, "src")).sort()).toEqual(LAYERS.toSorted());
  const backwards = Object.entries(await modulesOf("src/**/*.ts")).flatMap(([from, { imports }]) =>
    imports
      .filter(({ path, external }) => !external && LAYERS.indexOf(folderOf(path)) > LAYERS.indexOf(folderOf(from)))
      .map(({ path }) => `${from} imports ${path}`),
  );
  expect(backwards).toEqual([]);
});

test("the runtime loads none of the compiler, and the main entry no market, server or command", async () => {
  const foldersOf = async (entry: string) => unique(Object.keys(await modulesOf(entry)).map(folderOf)).sort();
  expect(await foldersOf("src/runtime/index.ts")).toEqual(["base", "runtime"]);
  expect(LAYERS.slice(0, LAYERS.indexOf("market"))).toEqual(expect.arrayContaining(await foldersOf("src/index.ts")));
});

/** Read as text, since a bundler drops the imports of types. */
const SOURCES = readdirSync(join(ROOT, "src"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".ts"))
  .map((path) => ({ path, text: readFileSync(join(ROOT, "src", path), "utf8") }));

test("no two files import each other, even for types", () => {
  const edges = SOURCES.flatMap(({ path, text }) =>
    [...text.matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g)].map(([, target]) => [path, join(dirname(path), target)]),
  );
  expect(edges.length).toBeGreaterThan(SOURCES.length);
  const known = new Set(edges.map(([from, to]) => `${from} ${to}`));
  expect(edges.filter(([from, to]) => known.has(`${to} ${from}`))).toEqual([]);
});

test("no exported type name is defined twice", () => {
  const types = SOURCES.flatMap(({ path, text }) =>
    [...text.matchAll(/^export (?:abstract )?(?:interface|type|class) (\w+)/gm)].map(([, name]) => ({ name, path })),
  );
  expect(types).toContainEqual({ name: "Tensor", path: join("base", "tensor.ts") });
  expect(types.filter((type) => types.some((other) => other !== type && other.name === type.name))).toEqual([]);
});
