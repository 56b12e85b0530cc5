import { readFileSync, statSync } from "node:fs";
import { relative } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import { sibling } from "../../base/sibling.ts";
import { type PipelineSource, readFormulas } from "../../market/pipeline/load.ts";
import { reading } from "../../runtime/files.ts";
import { Subprocess } from "../../service/subprocess.ts";
import type { PluginTracer } from "./plugin-tracer.ts";
import { hashOf, type NamedFile } from "./release.ts";

const TRACING_SECONDS = 60;

async function pathsOf(source: PipelineSource): Promise<string[]> {
  if (source.config.plugins.length === 0) return (await readFormulas(source)).contexts.map(({ file }) => file);
  const tracer = new Subprocess<PluginTracer>(sibling("./plugin-tracer", import.meta.url), 0);
  return tracer.call(TRACING_SECONDS, "trace", source).finally(() => tracer.close());
}

/**
 * The files that decide a pipeline's features: its plugins, what they import, and its context snapshots. A caller that
 * began to load them at the time `since` is refused any that has been written since then.
 */
export async function featureFilesOf(source: PipelineSource, since = Infinity): Promise<NamedFile[]> {
  return unique(await pathsOf(source)).map((path) => {
    const [bytes, { ctimeMs }] = reading(path, () => [readFileSync(path), statSync(path)] as const);
    if (ctimeMs > since && ctimeMs <= Date.now() + 1)
      throw new PretickError(`${path} changed while the node was loading it: start the node again`);
    return { name: relative(source.folder, path), hash: hashOf(bytes) };
  });
}

/** The name of the first file that differs. Only contents count, since machines may keep them in other places. */
export function differingFile(ours: readonly NamedFile[], theirs: readonly NamedFile[]): string | undefined {
  return (ours.find(({ hash }, i) => hash !== theirs[i]?.hash) ?? theirs[ours.length])?.name;
}
