import { type Command, FIELDS } from "./protocol.ts";

const [SENT, HANDLED, KIND, SERVING, SINCE, STOPPING, WORDS] = Array(7).keys();
const BYTES = 256;
const KINDS = Object.keys(FIELDS) as Command["kind"][];

/** One command at a time for a pipeline's thread, and which swap it serves. A message, or JSON, would cost it tens of microseconds. */
export class Mailbox {
  readonly memory: SharedArrayBuffer;
  readonly #words: Int32Array;
  readonly #numbers: Float64Array;

  constructor(memory = new SharedArrayBuffer(BYTES)) {
    this.memory = memory;
    this.#words = new Int32Array(memory, 0, WORDS);
    this.#numbers = new Float64Array(memory, 8 * WORDS);
  }

  /** Cheap enough to ask after each tick. */
  get isFull(): boolean {
    return this.#words[SENT] !== this.#words[HANDLED];
  }

  put(command: Command): void {
    this.#words[KIND] = KINDS.indexOf(command.kind);
    this.#numbers.set(FIELDS[command.kind].map((field) => Reflect.get(command, field)));
    Atomics.add(this.#words, SENT, 1);
    Atomics.notify(this.#words, SENT);
  }

  /** Asks the thread to end between two ticks. This needs no empty mailbox. */
  stop(): void {
    Atomics.store(this.#words, STOPPING, 1);
    Atomics.notify(this.#words, SENT);
  }

  get isStopping(): boolean {
    return this.#words[STOPPING] !== 0;
  }

  /** Returns early if a command comes. */
  sleep(millis: number): void {
    Atomics.wait(this.#words, SENT, this.#words[HANDLED], millis);
  }

  read(): Command {
    // This orders the reads below after the writes of `put`.
    Atomics.load(this.#words, SENT);
    const kind = KINDS[this.#words[KIND]];
    const command: Record<string, unknown> = { kind };
    const fields: readonly string[] = FIELDS[kind];
    for (let i = 0; i < fields.length; i++) command[fields[i]] = this.#numbers[i];
    return command as Command;
  }

  markHandled(): void {
    Atomics.add(this.#words, HANDLED, 1);
  }

  markServing(swap: number, since: number): void {
    Atomics.store(this.#words, SINCE, since | 0);
    Atomics.store(this.#words, SERVING, swap);
  }

  /** `since` is the low 32 bits of the first tick that it answered. */
  get serving(): { readonly swap: number; readonly since: number } {
    return { swap: Atomics.load(this.#words, SERVING), since: Atomics.load(this.#words, SINCE) };
  }
}
