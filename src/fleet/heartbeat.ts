import { randomUUID } from "node:crypto";
import { PretickError } from "../base/errors.ts";
import type { NodeStatus } from "../edge/internal.ts";
import type { Broker } from "./broker.ts";
import { CHALLENGE, KEPT_CHALLENGES, lastReportKey } from "./status.ts";
import type { Keyring } from "./trust/keyring.ts";
import { SIGNED, type Signed, type Signer } from "./trust/keys.ts";

/** A stored report is at most this old while its node runs. The waits vary, so that a fleet does not write all at once. */
const STORE_WITHIN_MILLIS = 30_000;
/** Anyone on the broker can send challenges, and each answer takes a signature. */
const LEAST_ANSWER_GAP_MILLIS = 100;

export interface Reporter {
  readonly name: string;
  /** In the order of the pipelines in `status()`. */
  readonly followers: readonly { readonly serial: number }[];
  readonly federates: boolean;
  status(): NodeStatus;
}

type HeartbeatLink = Pick<Broker, "publish" | "subscribe" | "get" | "replace">;

/** Signs and sends a node's status reports. */
export class Heartbeat {
  readonly #node: Reporter;
  readonly #keyring: Keyring;
  readonly #signer: Signer;
  readonly #run = { id: randomUUID(), uptime: 0 };
  readonly #started = performance.now();
  #broker: HeartbeatLink | undefined;
  #challenges: string[] = [];
  #answeredAt = -Infinity;
  #storeAt = 0;

  constructor(node: Reporter, keyring: Keyring, signer: Signer) {
    this.#node = node;
    this.#keyring = keyring;
    this.#signer = signer;
  }

  send(broker: HeartbeatLink): void {
    const { name } = this.#node;
    if (broker !== this.#broker) broker.subscribe(["challenge", name], CHALLENGE, (one) => this.#answer(broker, one));
    this.#broker = broker;
    const report = this.#next();
    broker.publish(["status", name], report);
    const isEnrolled = this.#keyring.authorizedName("status", this.#signer.publicKey) === name;
    if (!isEnrolled || performance.now() < this.#storeAt) return;
    this.#storeAt = performance.now() + STORE_WITHIN_MILLIS * (0.5 + Math.random() / 2);
    void this.#store(broker, report);
  }

  #next(): Signed {
    const { name, federates, followers } = this.#node;
    const status = this.#node.status();
    const feedFaults = status.pipelines.flatMap((own) => own.feedFaults ?? []);
    this.#run.uptime = Math.max(this.#run.uptime + 1, Math.round(performance.now() - this.#started));
    return this.#keyring.sign("status", this.#signer, {
      node: name,
      time: Date.now(),
      run: this.#run,
      challenges: this.#challenges,
      keys: this.#keyring.changes.length,
      federates,
      pipelines: status.pipelines.map((own, i) => ({ ...own, serial: followers[i].serial })),
      faults: status.faults?.filter((fault) => !feedFaults.includes(fault)),
    });
  }

  #answer(broker: HeartbeatLink, challenge: string): void {
    if (this.#challenges.includes(challenge)) return;
    this.#challenges = [...this.#challenges, challenge].slice(-KEPT_CHALLENGES);
    if (performance.now() - this.#answeredAt < LEAST_ANSWER_GAP_MILLIS) return;
    this.#answeredAt = performance.now();
    this.send(broker);
  }

  async #store(broker: HeartbeatLink, report: Signed): Promise<void> {
    const key = lastReportKey(this.#node.name);
    try {
      await broker.replace(key, report, (await broker.get(key, SIGNED))?.revision);
    } catch (error) {
      // The broker is away, which the member logs. The next turn makes up for it.
      if (!(error instanceof PretickError)) throw error;
    }
  }
}
