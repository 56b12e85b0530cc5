#!/usr/bin/env node
import { PretickError } from "../base/errors.ts";
import { deferHangups } from "./hangup.ts";
import { EXIT, printable } from "./terminal.ts";

// Before the program is loaded, which takes a while.
if (process.argv[2] === "serve") deferHangups();
const [{ CommanderError }, { createProgram }] = await Promise.all([import("commander"), import("./program.ts")]);

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

/** What to tell the user, unless the error is a bug of ours. */
async function explain(error: unknown): Promise<string | undefined> {
  if (error instanceof PretickError || (error instanceof Error && "syscall" in error)) return error.message;
  return (await import("../edge/internal.ts")).describeUserError(error);
}

try {
  await createProgram().parseAsync();
} catch (error) {
  const message = await explain(error);
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.success : EXIT.badInput;
  } else if (message !== undefined) {
    console.error(`pretick: ${message.split("\n").map(printable).join("\n")}`);
    process.exitCode = EXIT.badInput;
  } else {
    console.error("pretick: this is a bug in Pretick, please report it\n", error);
    process.exitCode = EXIT.bug;
  }
}
