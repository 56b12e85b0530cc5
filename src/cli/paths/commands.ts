// What each command reads and writes.
import { statSync } from "node:fs";
import type { Command, OptionValues } from "commander";
import { isPipeline } from "../pipeline-file.ts";
import { attempt, checkUses, type NamedUse, type Use } from "./check.ts";
import {
  BUNDLE,
  CHECKPOINT,
  EVENTS,
  type FileFormat,
  HTML,
  JSON_LINES,
  JSON_VALUE,
  ONNX,
  SVG,
  TABLE,
} from "./formats.ts";
import { importsOfPlugins, partsOfModel, partsOfPipeline, partsOfRecording } from "./inputs.ts";

/** What one value of an option or argument means for the files. */
type Role = (path: string, flags: OptionValues) => Use[] | Promise<Use[]>;

const withParts =
  (partsOf: (path: string) => string[]): Role =>
  (path) => [{ kind: "input", path }, ...partsOf(path).map((part): Use => ({ kind: "input", path: part, of: path }))];

const output =
  (format: FileFormat, appends = false): Role =>
  (path) => [{ kind: "output", path, format, appends }];

const input = withParts(() => []);
const model = withParts(partsOfModel);
const pipeline = withParts(partsOfPipeline);
const recording = withParts(partsOfRecording);
const modelOrPipeline: Role = (path, flags) => (isPipeline(path) ? pipeline : model)(path, flags);
const notAPath: Role = () => [];

const samples: Role = async (path, flags) => {
  const { OUTPUT_ENDINGS } = await import("../data/write.ts");
  return output({ name: "its ending says", endings: OUTPUT_ENDINGS, chosenByEnding: true })(path, flags);
};

const LIBRARY_FILES = /^\w+(_(model|pipeline)\.[ch]|_weights\.c|_kernels\d+\.c|\.mk)$/;
const VERILOG_FILES = /^(\w+\.(v|hex)|Makefile)$/;
const NODE_FILES = /^(record\.jsonl|node\.key|privacy\.json|pipelines\/[^/]+\/(state(\.copy)?\.json|files\/.*))$/;

const compiled: Role = (path, flags) => {
  const { target, emit, name = "model" } = flags;
  if (target?.includes("verilog"))
    return [{ kind: "folder", path, writes: (file) => VERILOG_FILES.test(file) || file === `${name}.json` }];
  if (emit === "c") return [{ kind: "folder", path, writes: (file) => LIBRARY_FILES.test(file) }];
  return output(BUNDLE)(path, flags);
};

/** A keyring is read, and only ever written back with more in it. */
const nodeFolder: Role = (path) => [
  { kind: "folder", path, writes: (file) => NODE_FILES.test(file) },
  { kind: "input", path: `${path}/keyring.json`, of: path },
];

/** `fleet init`, `fleet keys` and a recording make each of their files only where there is none. */
const newFilesFolder: Role = (path) => [{ kind: "folder", path, writes: () => false }];

const LISTENING = { "--token-file": input, "--tls-cert": input, "--tls-key": input };
const BROKER = { "--creds": input, "--broker-ca": input, "--broker-cert": input, "--broker-key": input };
const FLEET = { "--dir": input, "--key": input, ...BROKER };

/** By command, the role of each argument and option that names a file or a folder. */
export const PATHS: Readonly<Record<string, Readonly<Record<string, Role>>>> = {
  run: { model, "--input": input, "--set": input, "--expect": input, "--output": samples },
  bench: { model, "--arrivals": input },
  inspect: { model: modelOrPipeline },
  build: { model: modelOrPipeline, "--data": input, "--output": compiled },
  quantize: {
    model,
    "--data": input,
    "--set": input,
    "--output": compiled,
    "--report": output(HTML),
    "--chart": output(SVG),
  },
  replay: {
    pipeline,
    data: recording,
    "--compare": pipeline,
    "--report": output(HTML),
    "--signals-out": output(TABLE),
    "--features-out": output(TABLE),
    "--trades-out": output(TABLE),
    "--context-out": output(JSON_VALUE),
    "--events-out": output(EVENTS),
  },
  train: {
    model: (path, flags) => (["mlp", "lstm"].includes(path) ? [] : model(path, flags)),
    "--data": input,
    "--output": output(ONNX),
    "--checkpoint": output(CHECKPOINT),
  },
  serve: {
    files: modelOrPipeline,
    ...LISTENING,
    "--feed": recording,
    "--handler": input,
    "--ring": output({ name: "a ring", endings: [".ring"] }),
    "--trust": input,
    ...BROKER,
    "--dir": nodeFolder,
    "--record": newFilesFolder,
    "--signals-out": output(JSON_LINES, true),
  },
  verify: { recording: input, "--dir": input },
  generate: { model: input, "--draft": input, "--prompt-file": input },
  "fleet demo": {},
  "fleet init": { "--dir": newFilesFolder },
  "fleet enroll": FLEET,
  "fleet keys": FLEET,
  "fleet status": FLEET,
  "fleet rollout": { ...FLEET, file: pipeline, "--data": recording },
  "fleet abort": { ...FLEET, pipeline: notAPath },
  "fleet rollback": { ...FLEET, pipeline: notAPath },
  "fleet round": { ...FLEET, pipeline: notAPath },
  "fleet control": { ...FLEET, ...LISTENING },
};

const PIPELINE_ARGUMENTS = ["<pipeline>", "--compare", "<files>"];

const fullName = (command: Command): string =>
  command.parent?.parent ? `${fullName(command.parent)} ${command.name()}` : command.name();

/** The values that a command was given, by the names that `PATHS` uses. */
function valuesOf(command: Command): Map<string | undefined, string | string[] | undefined> {
  const { registeredArguments, processedArgs, options } = command;
  const values = new Map([
    ...registeredArguments.map((argument, i) => [argument.name(), processedArgs[i]] as const),
    ...options.map((option) => [option.long, command.getOptionValue(option.attributeName())] as const),
  ]);
  // A node has a folder even if none is named.
  if (command.name() === "serve" && command.args.every(isPipeline))
    values.set("--dir", values.get("--dir") ?? "pretick-node");
  return values;
}

/** Runs before every command, so that none starts work whose result it could not keep, or that would cost a file. */
export async function checkPaths(command: Command): Promise<void> {
  const values = valuesOf(command);
  const uses: NamedUse[] = [];
  for (const [name, role] of Object.entries(PATHS[fullName(command)] ?? {})) {
    const by = name.startsWith("--") ? name : `<${name}>`;
    for (const path of [values.get(name) ?? []].flat())
      for (const use of await role(path, command.opts())) uses.push({ ...use, by });
  }
  checkUses(uses);

  // Tracing imports is slow, and only an output that exists already can be one of them.
  if (!uses.some(({ kind, path }) => kind === "output" && attempt(() => statSync(path).isFile()))) return;
  for (const { path: of, by } of uses.filter((use) => PIPELINE_ARGUMENTS.includes(use.by) && !("of" in use)))
    for (const path of await importsOfPlugins(of)) uses.push({ kind: "input", path, of, by });
  checkUses(uses);
}
