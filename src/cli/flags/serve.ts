import { Command, Option } from "commander";
import { DEFAULT_LIMITS, MEBIBYTE } from "../../server/limits.ts";
import * as parse from "../arguments.ts";
import { brokerOptions, modelCommand, SERVE_GROUPS, withListening } from "./common.ts";
import { withRecording } from "./recording.ts";

function withPipelines(command: Command): Command {
  command
    .optionsGroup(SERVE_GROUPS.pipelines)
    .option("--name <name>", "the node's; default: the host's")
    .option("--dir <folder>", "where it keeps its good models and its record; default: pretick-node")
    .option("--feed <files...>", "recordings, a module that exports a feed, or ring:FILE, in place of the live one")
    .addOption(new Option("--synthetic [seed]", "play a generated feed").argParser(parse.count).conflicts("feed"))
    .option(
      "--speed <factor>",
      "of recordings and the generated feed; Infinity never pauses; default: 1",
      parse.positive,
    )
    .option(
      "--cpus <list>",
      "a CPU for each pipeline's thread, which polls on it; the rest of the node keeps off",
      parse.cpus,
    )
    .option("--coalesce", "answer only the last of the ticks that arrive together")
    .option("--handler <module>", "its default export gets each answer, in the pipeline's own thread")
    .option("--signals-out <file>", "append the signals there, as JSON lines; default: standard output")
    .addOption(new Option("--no-signals", "write them nowhere").conflicts("signalsOut"))
    .option("--ring <file>", "also write them into a ring in shared memory, such as /dev/shm/signals")
    .option("--all-ticks", "also emit the ticks whose side is 0")
    .option("--drift-window <rows>", "default: 250", parse.count)
    .option(
      "--drift-false-alarms <time>",
      "the least mean time between them, for the whole node; default: 7d",
      parse.duration,
    );
  withRecording(command)
    .optionsGroup(SERVE_GROUPS.fleet)
    .option("--trust <keyring>", "join that fleet, and run only what it has signed");
  for (const option of brokerOptions()) command.addOption(option);
  return command
    .option("--publish", "publish the signals on the broker")
    .option("--vote <time>", "publish a signed score this often, for a quorum", parse.duration)
    .option("--federate", "train on this node's ticks in federated rounds")
    .option("--epsilon <number>", "its privacy budget: it then takes part only in rounds with noise", parse.positive)
    .option("--delta <number>", "see --epsilon", parse.positive, 1e-5)
    .option("--secure-only", "take part only under secure aggregation");
}

export function defineServe(program: Command): void {
  const { requestBytes, waitMillis, sequences, sequenceIdleMillis } = DEFAULT_LIMITS;
  const command = program
    .command("serve")
    .description("run pipelines on their feeds, or serve a model over the Open Inference Protocol")
    .argument("<files...>", "pipeline files; or one ONNX, LightGBM, XGBoost or CatBoost file, or a bundle");
  withPipelines(withListening(command, "for HTTP; default: 8000 for a model, none for pipelines"))
    .optionsGroup(SERVE_GROUPS.model)
    .option("--grpc-port <number>", "default: the one after --port", parse.port)
    .option("--max-request <MiB>", "the size of a request", parse.count, requestBytes / MEBIBYTE)
    .addOption(parse.durationOption("--max-wait <time>", "refuse a request that would wait longer", `${waitMillis}ms`))
    .option("--max-sequences <count>", "how many sequences may be open", parse.count, sequences)
    .addOption(
      parse.durationOption(
        "--sequence-idle <time>",
        "end a sequence after this silence",
        `${sequenceIdleMillis / 1000}s`,
      ),
    )
    .action(async (files) => (await import("../serve.ts")).serve(files, command));
  for (const option of modelCommand(new Command(), "serve", "").options) command.addOption(option);
}
