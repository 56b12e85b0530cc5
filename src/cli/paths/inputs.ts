// The files that come with one that is named. What cannot be read here is left for the command to report.

import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { featureListPath } from "../../compiler/source.ts";
import { pathsLike } from "../../data/patterns.ts";
import { decodeModel, type NodeProto, type TensorProto } from "../../formats/onnx/schema.ts";
import { attempt } from "./check.ts";

/** Reading a pipe would take its content from the command. */
const contentOf = (path: string): Uint8Array => (statSync(path).isFile() ? readFileSync(path) : new Uint8Array());

const jsonIn = (path: string): Record<string, unknown> =>
  attempt(() => JSON.parse(new TextDecoder().decode(contentOf(path)))) ?? {};

const textsIn = (value: unknown): string[] => [value].flat().filter((item) => typeof item === "string");

function tensorsIn({ nodes, initializers = [] }: { nodes: NodeProto[]; initializers?: TensorProto[] }): TensorProto[] {
  const attributes = nodes.flatMap((node) => node.attributes);
  return [...initializers, ...attributes.flatMap(({ tensor, graph }) => (graph ? tensorsIn(graph) : (tensor ?? [])))];
}

function externalLocations(path: string): string[] {
  const { graph, functions } = decodeModel(contentOf(path));
  const entries = [graph ?? [], functions]
    .flat()
    .flatMap(tensorsIn)
    .flatMap(({ external }) => external);
  return [...new Set(entries.filter(({ key }) => key === "location").map(({ value }) => value))];
}

export function partsOfModel(path: string): string[] {
  const locations = attempt(() => externalLocations(path)) ?? [];
  return [featureListPath(path), ...locations.map((location) => resolve(dirname(path), location))];
}

/** The files that `context(FILE, ...)` names in a pipeline's features, or in those of another such file. */
function contextsIn(path: string, folder: string): string[] {
  const files = new Set([path]);
  for (const file of files) {
    const { define, features } = jsonIn(file);
    for (const formula of [define, features].flatMap(textsIn))
      for (const [, name] of formula.matchAll(/\bcontext\s*\(([^,)]*)/g)) files.add(resolve(folder, name.trim()));
  }
  return [...files].slice(1);
}

export function partsOfPipeline(path: string): string[] {
  const folder = dirname(path);
  const { model, plugins } = jsonIn(path);
  const inFolder = (files: unknown): string[] => textsIn(files).map((file) => resolve(folder, file));
  const models = inFolder((model as { file?: unknown } | undefined)?.file);
  return [...models, ...models.flatMap(partsOfModel), ...inFolder(plugins), ...contextsIn(path, folder)];
}

/** What a pipeline's plugins import. Finding out runs them, in another process. */
export async function importsOfPlugins(path: string): Promise<string[]> {
  if (textsIn(jsonIn(path).plugins).length === 0) return [];
  const { readPipeline } = await import("../../market/pipeline/load.ts");
  const { packFormulas } = await (await import("../../edge/internal.ts")).importFormulas();
  const source = attempt(() => readPipeline(path));
  if (!source) return [];
  const packed = await packFormulas(source).catch(() => undefined);
  return (packed?.formulas.files ?? []).map(({ name }) => resolve(source.folder, name));
}

/** A recording may be given as NAME=FILE or NAME=PATTERN, and either of LOBSTER's two files stands for both. */
export function partsOfRecording(argument: string): string[] {
  const twins = (path: string): string[] =>
    ["message", "orderbook"].map((part) =>
      join(dirname(path), basename(path).replace(/_(message|orderbook)_/, `_${part}_`)),
    );
  const named = attempt(() => pathsLike(argument.slice(argument.indexOf("=") + 1))) ?? [];
  return [...named, ...named.flatMap(twins), ...twins(argument)];
}
