import { type ChildProcess, fork } from "node:child_process";
import { getPriority, setPriority } from "node:os";
import { PretickError } from "../base/errors.ts";
import { writeStandardError } from "./log.ts";

export const COMPILING = { niceness: 10, seconds: 600 };

/** Not a debugger, which has its port already, nor a script that was given on the command line. */
const isInherited = (word: string, i: number, words: readonly string[]): boolean =>
  !/^--(inspect|eval|input-type)|^-e$/.test(word) && !/^(-e|--eval|--input-type)$/.test(words[i - 1] ?? "");

type Methods = Record<string, (...args: never[]) => unknown>;

interface Reply {
  readonly result?: unknown;
  readonly fault?: string;
}

/**
 * Calls a module's methods, one after another, in a process of its own: what may crash, hang or take the processor for
 * long. The module hands its methods to `serveParent`.
 */
export class Subprocess<Api extends Methods> {
  readonly #child: ChildProcess;
  readonly #waiting: ((reply: Reply) => void)[] = [];
  #fault: string | undefined;

  /** `niceness` goes up to 19, at which it runs only while nothing else wants to. */
  constructor(module: URL, niceness: number) {
    this.#child = fork(module, {
      serialization: "advanced",
      // To inherit standard error would make it a blocking one, for this process too.
      stdio: ["ignore", "ignore", "pipe", "ipc"],
      execArgv: process.execArgv.filter(isInherited),
    });
    // At once, since its threads inherit the priority that it has when they start.
    if (this.#child.pid) setPriority(this.#child.pid, Math.max(niceness, getPriority()));
    this.#child.stderr?.setEncoding("utf8").on("data", writeStandardError);
    this.#child.on("message", (reply: Reply) => this.#waiting.shift()?.(reply));
    this.#child.on("error", ({ message }) => this.#end(message));
    this.#child.on("exit", (code, signal) => this.#end(`it crashed, with ${signal ?? `exit code ${code}`}`));
  }

  get backlog(): number {
    return this.#waiting.length;
  }

  async call<Name extends keyof Api & string>(
    seconds: number,
    name: Name,
    ...args: Parameters<Api[Name]>
  ): Promise<Awaited<ReturnType<Api[Name]>>> {
    if (this.#fault) throw new PretickError(this.#fault);
    const timer = setTimeout(() => this.#end(`it did not finish within ${seconds} s`), 1000 * seconds);
    const { result, fault } = await new Promise<Reply>((resolve) => {
      this.#waiting.push(resolve);
      this.#child.send({ name, args });
    });
    clearTimeout(timer);
    if (fault !== undefined) throw new PretickError(fault);
    return result as Awaited<ReturnType<Api[Name]>>;
  }

  close(): void {
    this.#end("it was stopped");
  }

  #end(fault: string): void {
    this.#fault ??= fault;
    this.#child.kill("SIGKILL");
    for (const resolve of this.#waiting.splice(0)) resolve({ fault: this.#fault });
  }
}

export function serveParent(api: Methods): void {
  // Ctrl-C reaches the whole group, and must not look like a crash. This process ends with its parent.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
  process.on("disconnect", () => process.exit());
  let queue = Promise.resolve();
  process.on("message", ({ name, args }: { name: string; args: never[] }) => {
    const reply = (message: Reply): void => void process.send?.(message, () => {});
    queue = queue
      .then(() => api[name](...args))
      .then(
        (result) => reply({ result }),
        (error: Error) => reply({ fault: error.message }),
      );
  });
}
