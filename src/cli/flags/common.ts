import { type Command, Option } from "commander";
import { BACKENDS, INSTRUCTION_SETS } from "../../base/machine.ts";
import * as parse from "../arguments.ts";
import { EXIT } from "../terminal.ts";

/** A command tells whether its checks passed. */
type Action<Flags> = (model: string, flags: Flags) => Promise<boolean>;

/** Loads a command only when it is chosen, so that `--help` is instant. */
export function lazily<Flags>(load: () => Promise<Action<Flags>>): (model: string, flags: Flags) => Promise<void> {
  return async (model, flags) => {
    const action = await load();
    process.exitCode = (await action(model, flags)) ? EXIT.success : EXIT.failedCheck;
  };
}

export const backendOption = (choices: readonly string[] = BACKENDS): Option =>
  new Option("--backend <name>", "default: native, if there is a C compiler").choices(choices);

export const decimalOption = (): Option =>
  new Option("--decimal <mark>", "the decimal mark, where the file leaves it open").choices([".", ","]);

export function modelCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("<model>", "an ONNX, LightGBM, XGBoost or CatBoost file, or a bundle")
    .optionsGroup("Compiling:")
    .option("--shape <name=dims>", "an input's shape, such as past=1,50,20; repeat for more inputs", parse.shape)
    .option(
      "--window <input[=axis]>",
      "stream: this input slides by one row per tick, along axis 1 by default",
      parse.windows,
    )
    .option("--state <input=output>", "stream: this output feeds this input on the next tick", parse.states)
    .option("--early <inputs>", "stream: these inputs are known before the tick", parse.names)
    .option(
      "--threads <count>",
      "threads that a run may use, the caller's included; on a node, those that share `symbols`",
      parse.count,
    )
    .option("--pin <cpus>", "a CPU for each of the other threads", parse.cpus)
    .addOption(new Option("--features <type>", "trees: the input's type").choices(["float32", "float64"]))
    .option(
      "--iterations <count|best|all>",
      "trees: how many rounds to use; default: as the object that saved the file",
      parse.iterations,
    )
    .option(
      "--categories <values|codes|lists>",
      'trees: what the input holds for category columns; CatBoost takes lists, as {"side":["buy","sell"]}',
      parse.categories,
    )
    .option(
      "--tune [time|bundle]",
      "time other schedules, by default for 1min; or tune as that bundle was",
      parse.tuning,
    )
    .option("--disable <passes>", "switch passes off, by the names that `inspect` lists", parse.names)
    .addOption(backendOption())
    .option("--resident", "cuda: keep the kernel on the GPU between calls")
    .addOption(new Option("--instruction-set <name>", "default: the CPU's best").choices(Object.keys(INSTRUCTION_SETS)))
    .option("--no-cache", "neither read nor write the cache")
    .optionsGroup("Options:")
    .option("--json", "print JSON");
}

export const against = (description: string): Option =>
  new Option("--against <runtime>", description).choices(["onnxruntime"]);

export const withBuildOptions = (command: Command, ...otherTargets: string[]): Command =>
  command
    .addOption(
      new Option("--emit <form>", "a bundle, or the source of a C library").choices(["bundle", "c"]).default("bundle"),
    )
    .option("--name <prefix>", "what generated names begin with; default for C: the folder's name")
    .addOption(
      new Option(
        "--target <names>",
        `${["instruction sets, such as avx512,avx2,wasm,cuda", ...otherTargets].join(", or ")}; default: the CPU's best`,
      )
        .argParser(parse.targetsOr(...otherTargets))
        .conflicts(["instructionSet", "backend"]),
    );

export const withCsvOptions = (command: Command): Command =>
  command
    .optionsGroup("Reading a table:")
    .option("--columns <list>", "the columns to use, by name or number from 1: bid,ask or 2-65", parse.names)
    .addOption(decimalOption())
    .option("--header", "the first row is a header, though it holds numbers")
    .option("--no-header", "the first row is data")
    // So every command that reads a table finds its columns by the model's names.
    .hook("preAction", (chosen) => void chosen.setOptionValue("model", chosen.args[0]));

export const withListening = (command: Command, aboutPort: string): Command =>
  command
    .optionsGroup("Listening:")
    .option("--port <number>", `${aboutPort}; 0 picks a free one`, parse.port)
    .option("--host <address>", "default: 127.0.0.1; any other but loopback needs a token")
    .option("--token-file <file>", "holds the token that clients must bring; default: the variable PRETICK_TOKEN")
    .option("--tls-cert <file>", "a certificate chain, as PEM")
    .option("--tls-key <file>", "its private key");

export const brokerOptions = (): Option[] => [
  new Option("--broker <urls>", "NATS servers with JetStream; default: nats://127.0.0.1:4222").env("PRETICK_BROKER"),
  new Option("--creds <file>", "NATS credentials"),
  new Option("--broker-ca <file>", "the CAs to trust for the broker, as PEM").env("PRETICK_BROKER_CA"),
  new Option("--broker-cert <file>", "a client certificate, as PEM").env("PRETICK_BROKER_CERT"),
  new Option("--broker-key <file>", "its private key").env("PRETICK_BROKER_KEY"),
  new Option("--domain <name>", "the JetStream domain").env("PRETICK_DOMAIN"),
  new Option("--replicas <count>", "servers that keep the fleet's data; default: 3 on a cluster")
    .argParser(parse.count)
    .env("PRETICK_REPLICAS"),
  new Option(
    "--bucket-size <MiB>",
    "the room for release files; default: no limit, unless the account requires one",
  ).argParser((text) => parse.count(text) * 2 ** 20),
];

/** The headings of the options of `serve`, by which it refuses those that do not apply. */
export const SERVE_GROUPS = { pipelines: "Pipelines:", fleet: "Pipelines in a fleet:", model: "A model:" } as const;
