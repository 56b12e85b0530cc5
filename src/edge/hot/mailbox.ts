import { type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import type { Command } from "./protocol.ts";

const [SENT, HANDLED, STOPPING, WORDS] = Array(4).keys();

/** One command at a time for a pipeline's thread, which fetches it between two ticks, whether or not its event loop turns. */
export class Mailbox {
  readonly memory: SharedArrayBuffer;
  readonly #port: MessagePort;
  readonly #words: Int32Array;

  constructor(port: MessagePort, memory = new SharedArrayBuffer(4 * WORDS)) {
    this.memory = memory;
    this.#port = port;
    this.#words = new Int32Array(memory);
  }

  /** Cheap enough to ask after each tick. */
  get isFull(): boolean {
    return this.#words[SENT] !== this.#words[HANDLED];
  }

  put(command: Command): void {
    this.#port.postMessage(command);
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
    return receiveMessageOnPort(this.#port)?.message;
  }

  markHandled(): void {
    Atomics.add(this.#words, HANDLED, 1);
  }
}
