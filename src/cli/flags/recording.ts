import type { Command } from "commander";
import * as parse from "../arguments.ts";

export const withRecording = (command: Command): Command =>
  command
    .option("--record <folder>", "keep what the feeds send there, to replay and to verify")
    .option("--rotate-every <time>", "begin a new file of the recording this often; default: 1h", parse.duration)
    .option("--rotate-size <MiB>", "and at this size; default: 256", parse.positive);

export function defineVerify(program: Command): void {
  program
    .command("verify")
    .description("replay a node's recording, and check it bit for bit against the node's record")
    .argument("<recording>", "the folder of `serve --record`")
    .option("--dir <folder>", "the node's", "pretick-node")
    .option("--json", "print JSON")
    .action(async (folder, flags) => (await import("../verify.ts")).verify(folder, flags));
}
