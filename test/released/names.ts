import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { z } from "zod";
import { unique } from "../../src/base/lists.ts";

/** What can be read from an object, with what it inherits. */
function membersOf(object: object): string[] {
  if (object === null || object === Object.prototype) return [];
  return [...Object.getOwnPropertyNames(object), ...membersOf(Object.getPrototypeOf(object))];
}

function commandNames(command: Command, path = command.name()): string[] {
  const flags = command.options.flatMap(({ long, short, argChoices = [] }) => [
    ...[long ?? [], short ?? []].flat(),
    ...argChoices.map((choice) => `${long} ${choice}`),
  ]);
  return [
    path,
    ...flags.map((flag) => `${path} ${flag}`),
    ...command.commands.flatMap((child) => commandNames(child, `${path} ${child.name()}`)),
  ];
}

function keysOf(schema: z.core.JSONSchema._JSONSchema, path: string): string[] {
  if (typeof schema === "boolean") return [];
  return [
    ...(schema.anyOf ?? []).flatMap((choice) => keysOf(choice, path)),
    ...Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => [
      `${path} ${key}`,
      ...keysOf(inner, `${path} ${key}`),
    ]),
  ];
}

const PYTHON_NAMES = `
import inspect, pretick
model = pretick.load("signal.ptk")
for name, value in dict(pretick=pretick, Model=model, Session=model.create_session(), Stream=model.create_stream()).items():
    for member in (member for member in dir(value) if not member.startswith("_")):
        print("Python", name, member)
for name in inspect.signature(pretick.load).parameters:
    print("Python load", name)
`;

/** The names that a checkout offers, each after where it belongs. `built` holds its build, and `cwd` is for scratch. */
export async function namesOf(checkout: string, built: string, cwd: string, python: string): Promise<string[]> {
  const open = (path: string) => import(join(built, path));
  const { exports } = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"));
  const names: string[] = [];
  const add = (place: string, found: readonly string[]) => names.push(...found.map((name) => `${place} ${name}`));
  for (const [entry, paths] of Object.entries<Record<string, string>>(exports))
    for (const kind of ["default", "browser"].filter((kind) => paths[kind]))
      add(`${join("pretick", entry)} (${kind}) exports`, Object.keys(await open(paths[kind].replace("dist", "."))));

  const [signal, example] = ["signal.onnx", "binance/pipeline.json"].map((name) => join(checkout, "examples", name));
  const model = await (await open("index.js")).compile(signal, { window: { ticks: 1 } });
  const pipeline = (await (await open("market/index.js")).loadPipeline(example)).create();
  const trainer = await (await open("train/index.js")).createTrainer(join(example, "../model.onnx"));
  const { market, scorer } = pipeline;
  const objects = { model, session: model.createSession(), stream: model.createStream(), pipeline, market, scorer };
  for (const [name, object] of Object.entries({ ...objects, trainer, "explain()": model.explain() }))
    add(name, membersOf(object));

  names.push(...commandNames((await open("cli/program.js")).createProgram()));
  const { PIPELINE } = await open("market/pipeline/config.js");
  names.push(...keysOf(z.toJSONSchema(PIPELINE, { io: "input", unrepresentable: "any" }), "pipeline key"));

  await model.save(join(cwd, "signal.ptk"));
  const env = { ...process.env, PYTHONPATH: join(checkout, "python"), PYTHONDONTWRITEBYTECODE: "1" };
  names.push(...execFileSync(python, ["-c", PYTHON_NAMES], { cwd, env, encoding: "utf8" }).trim().split("\n"));

  const library = [join(built, "cli/main.js"), "build", signal, "--window", "ticks", "--emit", "c", "-o", "signal"];
  execFileSync(process.execPath, library, { cwd });
  add("C", readFileSync(join(cwd, "signal/signal_model.h"), "utf8").match(/\bsignal_\w+/gi) ?? []);

  const sources = readdirSync(built, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".js"));
  const code = sources.map((file) => readFileSync(join(built, file), "utf8")).join("\n");
  add("variable", code.match(/\bPRETICK_[A-Z_]+/g) ?? []);
  add("metric", code.match(/\bpretick_[a-z_]+/g) ?? []);
  return unique(names).sort();
}
