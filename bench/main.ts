// Checks and times each model of the zoo beside its peers, and prints a Markdown table.
import { Command, Option } from "commander";
import { CPU_BACKENDS } from "../src/base/machine.ts";
import { count, names, nonNegative, positive } from "../src/cli/arguments.ts";
import { findModels } from "./models.ts";
import { INSTRUCTION_SET } from "./options.ts";
import { installPeers } from "./peers.ts";
import { type Result, race, type Settings } from "./race.ts";
import { formatResults } from "./table.ts";

const command = new Command("npm run bench --")
  .argument("[models...]", "names in the zoo, or folders that hold a model or several; default: the whole zoo")
  .option("--no-peers", "time Pretick alone")
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 1)
  .addOption(new Option("--backend <name>", "with wasm, the peer is onnxruntime-web").choices(CPU_BACKENDS))
  .addOption(INSTRUCTION_SET)
  .option("--threads <count>", "also time Pretick on this many threads", count)
  .option("--disable <passes>", "switch passes off", names)
  .option("--tune <seconds>", "also time Pretick after tuning for so long", positive)
  .option("--json", "print JSON")
  .parse();
const flags = command.opts<Omit<Settings, "peers"> & { peers: boolean; json?: boolean }>();

const models = findModels(command.args);
const web = flags.peers && flags.backend === "wasm";
const settings: Settings = { ...flags, web, peers: flags.peers && !web ? installPeers() : undefined };
const results: Result[] = [];
for (const model of models) {
  try {
    results.push(await race(model, settings));
    console.error(`${model.name}: ${results.at(-1)?.pretick.p50.toFixed(2)} µs`);
  } catch (error) {
    console.error(`${model.name}: FAILED.`, (error as Error).message);
    process.exitCode = 1;
  }
}
if (results.length > 0) console.log(flags.json ? JSON.stringify(results, null, 2) : formatResults(results, settings));
