// Loads a pipeline's plugins in a fresh process, to learn from Node itself which files they are made of.
import { realpathSync } from "node:fs";
import { createRequire, register } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { MessageChannel, type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { getOrAdd } from "../../base/lists.ts";
import { sibling } from "../../base/sibling.ts";
import { type PipelineSource, readFormulas } from "../../market/pipeline/load.ts";
import { serveParent } from "../../service/subprocess.ts";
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

async function trace(source: PipelineSource): Promise<string[]> {
  const { port1, port2 } = new MessageChannel();
  register(sibling("./import-hooks", import.meta.url), { data: port2, transferList: [port2] });
  const { contexts } = await readFormulas(source);
  const imports = importsHeardOn(port1);
  const required = createRequire(import.meta.url).cache;
  const files = new Set(source.config.plugins.map((file) => realpathSync(resolve(source.folder, file))));
  // A set's loop also visits what is added on the way.
  for (const file of files) {
    for (const imported of imports.get(file) ?? []) files.add(imported);
    for (const { filename } of required[file]?.children ?? []) files.add(filename);
  }
  return [...files, ...contexts.map(({ file }) => file)];
}

const api = { trace };
export type PluginTracer = typeof api;

serveParent(api);
