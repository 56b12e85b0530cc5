import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { ROOT } from "../support/scratch.ts";

const options = { bundle: true, write: false, packages: "external", platform: "node", format: "esm" } as const;
const { metafile } = await build({
  ...options,
  absWorkingDir: ROOT,
  entryPoints: ["src/**/*.ts"],
  outdir: "out",
  metafile: true,
});

/** The files and packages that loading a file loads at once. */
function loadedBy(file: string, found = new Set<string>()): Set<string> {
  for (const { path, kind } of metafile.inputs[file]?.imports ?? [])
    if (kind === "import-statement" && !found.has(path)) loadedBy(path, found.add(path));
  return found;
}

test("fleet/ and cli/ use edge/ only through index.ts and internal.ts, for types too", () => {
  const used = ["src/fleet", "src/cli"].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" })
      .filter((file) => file.endsWith(".ts"))
      .flatMap((file) => readFileSync(join(ROOT, folder, file), "utf8").match(/(?<="[./]+\/edge\/)[^"]+/g) ?? []),
  );
  expect(new Set(used)).toEqual(new Set(["index.ts", "internal.ts"]));
});

test("internal.ts loads no compiler, native code or server", () => {
  const loaded = [...loadedBy("src/edge/internal.ts")];
  expect(loaded).toContain("zod");
  expect(loaded.filter((path) => /^(src\/(compiler|server)\/|koffi|fastify|prom-client|pino)/.test(path))).toEqual([]);
});

test("no file of the runtime, the node or the fleet is in a cycle of imports", () => {
  const files = Object.keys(metafile.inputs).filter((file) => /^src\/(runtime|service|edge|fleet)\//.test(file));
  expect(files.filter((file) => loadedBy(file).has(file))).toEqual([]);
});
