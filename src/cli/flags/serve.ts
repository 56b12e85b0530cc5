import { Command, InvalidArgumentError } from "commander";
import { DEFAULT_LIMITS, MEBIBYTE } from "../../node/inference/limits.ts";
import * as parse from "../arguments.ts";
import { lazily, modelCommand } from "./common.ts";

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  throw new InvalidArgumentError("Expected a port from 0 to 65535.");
}

export function defineServe(program: Command): void {
  const { requestBytes, waitMillis, sequences, sequenceIdleMillis } = DEFAULT_LIMITS;
  const command = program
    .command("serve")
    .description("serve a model over the Open Inference Protocol: REST and gRPC")
    .argument("<file>", "an ONNX, LightGBM or XGBoost file, or a bundle")
    .optionsGroup("Listening:")
    .option("--port <number>", "for HTTP; 0 picks a free one", port, 8000)
    .option("--grpc-port <number>", "default: the one after --port", port)
    .option("--host <address>", "default: 127.0.0.1; any other but loopback needs a token")
    .option("--token-file <file>", "holds the token that clients must bring; default: the variable PRETICK_TOKEN")
    .option("--tls-cert <file>", "a certificate chain, as PEM")
    .option("--tls-key <file>", "its private key")
    .optionsGroup("Limits:")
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
    .action(lazily(async () => (await import("../serve-model.ts")).serveModelFile));
  for (const option of modelCommand(new Command(), "serve", "").options) command.addOption(option);
}
