import { readFileSync } from "node:fs";
import { PretickError } from "../../base/errors.ts";
import { EXIT } from "../terminal.ts";

/** Answers the JSON on the standard input. It fails as the command does, without the time that loading that takes. */
export async function answerRequest<Request>(answer: (request: Request) => Promise<void>): Promise<void> {
  try {
    await answer(JSON.parse(readFileSync(0, "utf8")));
  } catch (error) {
    if (!(error instanceof PretickError || (error instanceof Error && "syscall" in error))) throw error;
    console.error(`pretick: ${error.message}`);
    process.exitCode = EXIT.badInput;
  }
}
