// Reads and compiles a pipeline's formulas in a fresh process, which learns from Node itself what its plugins are made of.
import { realpathSync } from "node:fs";
import { createRequire, register } from "node:module";
import { fileURLToPath } from "node:url";
import { MessageChannel, type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { PretickError } from "../../base/errors.ts";
import { getOrAdd } from "../../base/lists.ts";
import { sibling } from "../../base/sibling.ts";
import { chooseBackend } from "../../compiler/backend.ts";
import { compilePipeline } from "../../market/pipeline/compile.ts";
import { type PipelineSource, readFormulas } from "../../market/pipeline/load.ts";
import { serveParent } from "../../service/subprocess.ts";
import { describeUserError } from "../user-error.ts";
import type { FormulaFiles } from "./archive.ts";
import { describeFormulas, namedFiles } from "./feature-files.ts";
import { type FeatureSet, featureSetId } from "./feature-set.ts";
import type { Import } from "./import-hooks.ts";

/** Pretick is no part of a plugin, or each upgrade of a node would void its releases. */
const PRETICK = /^pretick(\/|$)/;

/** The files that each file imports. Node resolves them in no fixed order, so they are sorted. */
function importsHeardOn(port: MessagePort): Map<string, string[]> {
  const heard: Import[] = [];
  for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) heard.push(next.message);
  heard.sort((a, b) => Number(a.specifier > b.specifier) - Number(a.specifier < b.specifier));
  const imports = new Map<string, string[]>();
  for (const { parentURL, specifier, url } of heard)
    if (parentURL?.startsWith("file:") && url.startsWith("file:") && !PRETICK.test(specifier))
      getOrAdd(imports, fileURLToPath(parentURL), () => []).push(fileURLToPath(url));
  return imports;
}

async function trace(source: PipelineSource) {
  const { plugins } = source.config;
  const { port1, port2 } = new MessageChannel();
  if (plugins.length > 0) register(sibling("./import-hooks", import.meta.url), { data: port2, transferList: [port2] });
  const named = new Map<string, string>();
  const formulas = await readFormulas(source, {}, (name, path) => named.set(name, path)).catch((error: unknown) => {
    const blame = error instanceof PretickError ? undefined : describeUserError(error);
    throw blame ? new PretickError(blame) : error;
  });
  const imports = importsHeardOn(port1);
  const required = createRequire(import.meta.url).cache;
  for (const name of plugins) named.set(name, realpathSync(named.get(name) ?? name));
  const modules = new Set(plugins.flatMap((name) => named.get(name) ?? []));
  // A set's loop also visits what is added on the way.
  for (const file of modules) {
    for (const imported of imports.get(file) ?? []) modules.add(imported);
    for (const { filename } of required[file]?.children ?? []) modules.add(filename);
  }
  const found: FormulaFiles = { named, modules: [...modules], contexts: formulas.contexts.map(({ file }) => file) };
  return { formulas, found };
}

/** Native code takes a C compiler and, unless it is in the cache, room on a disk. A node must start without either. */
async function build(given: PipelineSource): Promise<FeatureSet> {
  // A node computes no labels, and its code must not change with them.
  const source = { ...given, config: { ...given.config, labels: [] } };
  const { formulas, found } = await trace(source);
  const compileFor = async (backend: "native" | "wasm") =>
    compilePipeline(formulas, source.config, [await chooseBackend({ backend })]);
  let slowed: string | undefined;
  const { artifacts, plugins } = await compileFor("native").catch((error: Error) => {
    slowed = error.message;
    // A mistake in the pipeline is thrown again here.
    return compileFor("wasm");
  });
  const files = namedFiles(found, source.folder);
  return {
    id: featureSetId(source.config, files),
    source,
    files,
    artifact: artifacts[0],
    plugins: plugins.map(({ operands, operandCount, levels, columns }) => ({
      operands,
      operandCount,
      levels,
      columns,
    })),
    contexts: formulas.contexts,
    slowed,
  };
}

async function describe(source: PipelineSource) {
  const { formulas, found } = await trace(source);
  return describeFormulas(source, formulas, found);
}

const api = { build, describe };
export type FormulaProcess = typeof api;

serveParent(api);
