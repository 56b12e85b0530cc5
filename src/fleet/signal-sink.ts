import type { NodeSignal, Settle, Sink } from "../edge/internal.ts";
import type { Broker } from "./broker.ts";

const RETRY_MILLIS = 100;

/**
 * Publishes a node's signals, which wait while the broker is away. None is sent twice, since that could trade twice: those
 * that were on their way when the connection broke count as lost.
 */
export class BrokerSink implements Sink {
  readonly name = "broker";
  readonly #node: string;
  readonly #waiting: [NodeSignal, Settle][] = [];
  #broker: Broker | undefined;
  #unconfirmed: Settle[] = [];
  #retry: NodeJS.Timeout | undefined;

  constructor(node: string) {
    this.#node = node;
  }

  /** Call it with each new connection. */
  async follow(broker: Broker): Promise<void> {
    this.#broker = broker;
    for await (const { type } of broker.connection.status()) {
      if (type === "disconnect") this.#broker = undefined;
      if (type === "reconnect") this.#broker = broker;
    }
  }

  send(signal: NodeSignal, settle: Settle): void {
    this.#waiting.push([signal, settle]);
    if (!this.#retry) this.#publish();
  }

  close(): void {
    clearTimeout(this.#retry);
  }

  #publish(): void {
    const broker = this.#broker;
    const isAway = !broker || broker.connection.isClosed();
    this.#retry = isAway ? setTimeout(() => this.#publish(), RETRY_MILLIS) : undefined;
    if (isAway) return;
    if (this.#unconfirmed.length === 0) queueMicrotask(() => this.#confirm(broker));
    for (const [signal, settle] of this.#waiting.splice(0)) {
      broker.publish(["signals", signal.pipeline, this.#node], signal);
      this.#unconfirmed.push(settle);
    }
  }

  /** The broker answers a ping only after all that came before it. */
  async #confirm({ connection }: Broker): Promise<void> {
    const sent = this.#unconfirmed;
    this.#unconfirmed = [];
    const failure = await connection.flush().then(
      () => undefined,
      ({ message }: Error) => `the broker did not confirm them: ${message}`,
    );
    for (const settle of sent) settle(failure);
  }
}
