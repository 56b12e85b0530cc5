import { validate } from "../base/json-file.ts";
import { total } from "../base/lists.ts";
import { readIfPipelineBundle } from "../market/pipeline/bundle.ts";
import { translatePipeline } from "../market/pipeline/compile.ts";
import { PIPELINE } from "../market/pipeline/config.ts";
import { readFormulas, readPipeline } from "../market/pipeline/load.ts";
import type { PipelineManifest } from "../runtime/pipeline-manifest.ts";
import { counted, formatBytes, formatCount, formatMicros, report, table } from "./terminal.ts";

interface Described {
  readonly name: string;
  readonly manifest: Omit<PipelineManifest, "machine">;
  /** A bundle's. */
  readonly targets?: readonly string[];
  readonly plugins?: readonly string[];
  readonly symbols?: readonly string[];
}

/** Needs no C compiler, and does not open the model. */
async function describe(path: string): Promise<Described> {
  const { pipeline } = readIfPipelineBundle(path) ?? {};
  if (pipeline) {
    const targets = pipeline.targets.map(({ manifest }) => manifest.machine.instructionSet);
    const { symbols } = validate(PIPELINE, pipeline.file, "the bundle's pipeline file");
    return { name: pipeline.name, symbols, manifest: pipeline.targets[0].manifest, targets };
  }
  const source = readPipeline(path);
  const { manifest, plugins } = translatePipeline(await readFormulas(source), source.config);
  return { name: source.name, symbols: source.config.symbols, manifest, plugins: plugins.map(({ name }) => name) };
}

function formatWarmUp({ rows, nanos }: PipelineManifest["warmUp"]): string {
  const parts = [rows > 0 && counted(rows, "row"), nanos > 0 && formatMicros(nanos / 1000)];
  return parts.filter(Boolean).join(" and ") || "none";
}

export async function inspectPipeline(path: string, json: boolean | undefined): Promise<void> {
  const { name, symbols, manifest, targets, plugins = [] } = await describe(path);
  const { features, labels, warmUp, windows, memoryBytes } = manifest;
  const instruments = manifest.instruments.map(({ name, depth, columns }) => ({ name, depth, columns }));
  const windowBytes = total(windows.map(({ bytes }) => bytes));
  const result = { name, symbols, targets, instruments, features, labels, plugins, warmUp, windows, memoryBytes };
  report(result, json, () => [
    table([
      ["pipeline", name],
      ...(symbols ? [["symbols", `${formatCount(symbols.length)}, each with the instruments and memory below`]] : []),
      ...(targets ? [["targets", targets.join(", ")]] : []),
      ...(plugins.length > 0 ? [["plugins", `${plugins.join(", ")}, so it runs only in Node`]] : []),
      ["warm-up", `${formatWarmUp(warmUp)}, and then the model's window if it has one`],
      ["memory", `${formatBytes(memoryBytes)} at most, of which windows take ${formatBytes(windowBytes)}`],
    ]),
    table(
      [
        ["instrument", "name", "levels read", "columns"],
        ...instruments.map(({ name, depth, columns }, i) => [`${i}`, name, `${depth}`, columns.join(", ")]),
      ],
      "rlr",
    ),
    table([...features.map((name) => ["feature", name]), ...labels.map((name) => ["label", name])]),
    windows.length > 0
      ? table(
          [
            ["window", "most rows", "memory"],
            ...windows.map(({ window, maxRows, bytes }) => [window, formatCount(maxRows), formatBytes(bytes)]),
          ],
          "lrr",
        )
      : "",
  ]);
}
