import { type Command, Option } from "commander";
import * as parse from "../arguments.ts";
import { brokerOptions, lazily, withListening } from "./common.ts";

const commands = () => import("../fleet/commands.ts");
const watching = () => import("../fleet/watching.ts");

function fleetCommand(fleet: Command, usage: string, description: string): Command {
  const command = fleet
    .command(usage)
    .description(description)
    .option("--dir <folder>", "holds keyring.json and operator.key", "pretick-fleet")
    .option("--key <file>", "another private key to sign with")
    .option("--json", "print JSON");
  for (const option of brokerOptions()) command.addOption(option);
  return command;
}

const withRollout = (command: Command): Command =>
  command
    .optionsGroup("Stages:")
    .option(
      "--steps <shares>",
      "of the nodes that are live in each canary step, or none; default: 5%,25%",
      parse.shares,
    )
    .option("--hold <time>", "the least that a stage takes", parse.duration)
    .option(
      "--timeout <time>",
      "after which a stage is inconclusive, and nodes leave it; default: 10min",
      parse.duration,
    )
    .option("--min-share <share>", "of a stage's nodes that must pass; default: 90%", parse.portion)
    .optionsGroup("Gates, on each node:")
    .option("--min-ticks <count>", "that the model must have answered; default: 1000", parse.count)
    .option("--p99 <time>", "a limit on its answers; default: twice the running model's, and 20us", parse.duration)
    .option("--max-errors <share>", "default: 0", parse.portion)
    .option("--max-non-finite <share>", "default: 0", parse.portion)
    .option("--max-disagreement <share>", "of signals, with the running model; default: 25%", parse.portion)
    .option(
      "--max-rate-change <factor>",
      "of its signals, up or down from the running model's, or any; default: 10, and any for a round",
      (text) => (text === "any" ? text : parse.positive(text)),
    )
    .addOption(new Option("--quality <measure>", "default: edge").choices(["edge", "squared-error", "none"]))
    .option("--min-blocks <count>", "of two horizons each, in which quality is compared; default: 10", parse.count);

const withFederation = (command: Command): Command =>
  withRollout(command)
    .optionsGroup("Federation:")
    .option("--rows <count>", "the latest labelled rows that each node trains on; default: 20000", parse.count)
    .option("--epochs <count>", "default: 2", parse.count)
    .option("--learning-rate <number>", "default: 0.001", parse.nonNegative)
    .option("--proximal <mu>", "FedProx; default: 0, which is FedAvg", parse.nonNegative)
    .option("--layers <names>", "train only these", parse.names)
    .addOption(new Option("--aggregation <method>", "default: mean").choices(["mean", "median", "trimmed"]))
    .option("--trim <share>", "that a trimmed mean drops at each end; default: 25%", parse.share)
    .option("--bits <count>", "for each value sent: 8, 16 or 32; default: 8", parse.count)
    .option("--keep <share>", "of the values that is sent; default: 100%", parse.portion)
    .option("--clip <length>", "of a node's change", parse.nonNegative)
    .option("--noise <multiple>", "of --clip, for differential privacy", parse.nonNegative)
    .option("--secure", "secure aggregation: the coordinator learns only the mean")
    .option("--min-nodes <count>", "a round with fewer fails", parse.count)
    .option("--deadline <time>", "for the nodes to train; default: 1min", parse.duration);

export function defineFleet(program: Command): void {
  const fleet = program.command("fleet").description("release models to many nodes, watch them, and federate");
  const keys = () => import("../fleet/keys.ts");

  fleet
    .command("demo")
    .description("bring up a broker, nodes on a generated feed and the dashboard, all on this machine")
    .option("--nodes <count>", "how many", parse.count, 4)
    .option("--port <number>", "for the dashboard; 0 picks a free one", parse.port, 8080)
    .option("--json", "print JSON")
    .action(async (flags) => (await import("../fleet/demo.ts")).demo(flags));

  fleet
    .command("init <fleet>")
    .description("make a fleet's keyring, and its first key")
    .option("--dir <folder>", "where to write keyring.json and operator.key", "pretick-fleet")
    .option("--as <name>", "the key's holder, as the nodes' records will name them", "operator")
    .option("--json", "print JSON")
    .action(async (name, flags) => (await keys()).init(name, flags));

  fleetCommand(fleet, "enroll [nodes...]", "add nodes to the keyring: NAME=KEY, or NAME if the broker is on loopback")
    .option("--all", "every node that is waiting, if the broker is on loopback")
    .action(async (nodes, flags) => (await keys()).enroll(nodes, flags));

  fleetCommand(fleet, "keys", "list the keyring, or change it")
    .option("--add <name[=key]>", "a holder; without a public key, a new private one is written to DIR/NAME.key")
    .option("--roles <names>", "with --add: root, release, control or node; default: release,control", parse.names)
    .option("--remove <names>", "nothing that they have signed is accepted from now on", parse.names)
    .option("--rotate", "replace the signing key, which must be a root key, and sign its releases again")
    .action(async (flags) => (await keys()).keys(flags));

  fleetCommand(fleet, "status", "show the nodes and the rollouts").action(async (flags) =>
    (await watching()).status(flags),
  );

  const rollout = fleetCommand(fleet, "rollout <file>", "release a pipeline file's model: shadow, canaries, then all")
    .option("--note <text>", "for the nodes' records")
    .option(
      "--target <names>",
      "the nodes' instruction sets, such as avx512,avx2; default: this CPU's best",
      parse.targets,
    )
    .option("--data <files...>", "recordings, for real test vectors and a reference for drift")
    .option("--drift-window <rows>", "with --data; default: 250", parse.count)
    .option("--at <date>", "when the nodes that are no canaries switch together, such as 2030-01-31T13:30:00Z")
    .option("--no-wait", "leave the rest to `pretick fleet control`");
  withRollout(rollout)
    .option("--must-beat", "a node on which it is no better keeps its own model")
    .action(lazily(async () => (await commands()).rollout));

  fleetCommand(fleet, "abort <pipeline>", "stop a rollout: every node goes back to its last good release").action(
    lazily(async () => (await commands()).abort),
  );
  fleetCommand(fleet, "rollback <pipeline>", "sign an earlier release again, for all nodes at once")
    .option("--to <release>", "the start of its id; default: the stable one during a rollout, else the one before it")
    .action(lazily(async () => (await commands()).rollback));

  withFederation(fleetCommand(fleet, "round <pipeline>", "hold one federated round, and roll out its result")).action(
    lazily(async () => (await commands()).round),
  );

  const control = fleetCommand(fleet, "control", "drive all rollouts, and serve the dashboard, until stopped")
    .option("--watch", "only serve the dashboard, which needs no private key")
    .option("--federate", "hold a round whenever drift asks for one")
    .option("--every <time>", "with --federate: also hold one this often", parse.duration)
    .option("--pause <time>", "with --federate: the least time between rounds; default: 1min", parse.duration);
  withFederation(withListening(control, "for the dashboard; default: 8080")).action(async (flags) =>
    (await watching()).control(flags),
  );
}
