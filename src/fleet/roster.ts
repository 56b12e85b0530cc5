import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../base/errors.ts";
import type { Broker } from "./broker.ts";
import { HEARTBEAT_MILLIS, type MemberStatus, type PipelineStatus, STATUS } from "./status.ts";
import type { Keyring } from "./trust/keyring.ts";
import { SIGNED, type Signed } from "./trust/keys.ts";

const ROLL_CALL_MILLIS = 1.5 * HEARTBEAT_MILLIS;
const SILENT_AFTER_MILLIS = 5 * HEARTBEAT_MILLIS;
/** An older status may be a replay. */
const MOST_SKEW_MILLIS = 60_000;
/** Anyone on the broker can claim to be a node. */
const MOST_STRANGERS = 10_000;
const KEPT_LATENCIES = 60;

export interface Sighting extends MemberStatus {
  readonly key: string;
  /** Its key is in the keyring, under its name. Until then, its reports are ignored. */
  readonly enrolled: boolean;
  readonly present: boolean;
  /** Its worst p99 at each of the last heartbeats. */
  readonly latencies: readonly number[];
}

export interface Attendee extends PipelineStatus {
  readonly node: string;
  readonly present: boolean;
  readonly federates: boolean;
}

/** The latest status of each node. It is kept only in memory, since nodes report every second. */
export class Roster {
  readonly #keyring: Keyring;
  readonly #heard = new Map<string, { status: MemberStatus; at: number; latencies: number[] }>();
  readonly #since = Date.now();

  constructor(broker: Broker, keyring: Keyring) {
    this.#keyring = keyring;
    broker.subscribe(["status", "*"], SIGNED, (signed) => this.#hear(signed));
  }

  /** How long until every node that is there has been heard. */
  get millisUntilComplete(): number {
    return Math.max(0, this.#since + ROLL_CALL_MILLIS - Date.now());
  }

  /** `anew` also waits for nodes that have only just started. */
  complete(anew = false): Promise<void> {
    return sleep(anew ? ROLL_CALL_MILLIS : this.millisUntilComplete);
  }

  get nodes(): Sighting[] {
    const sightings = [...this.#heard].map(([key, { status, at, latencies }]) => ({
      ...status,
      key,
      enrolled: this.#keyring.authorizedName("status", key) === status.node,
      present: Date.now() - at < SILENT_AFTER_MILLIS,
      latencies,
    }));
    return sightings
      .filter(({ enrolled, present }) => enrolled || present)
      .sort((a, b) => a.node.localeCompare(b.node, "en", { numeric: true }));
  }

  /** The enrolled nodes that run a pipeline. */
  running(pipeline: string): Attendee[] {
    return [...this.#heard].flatMap(([key, { status, at }]) => {
      const { node, federates, pipelines } = status;
      const own =
        this.#keyring.authorizedName("status", key) === node && pipelines.find((one) => one.pipeline === pipeline);
      return own ? [{ ...own, node, federates, present: Date.now() - at < SILENT_AFTER_MILLIS }] : [];
    });
  }

  #makeRoom(): boolean {
    if (this.#heard.size < MOST_STRANGERS) return true;
    for (const [key, { at }] of this.#heard)
      if (Date.now() - at > SILENT_AFTER_MILLIS && !this.#keyring.authorizedName("status", key))
        this.#heard.delete(key);
    return this.#heard.size < MOST_STRANGERS;
  }

  #hear(signed: Signed): void {
    const { key } = signed;
    const last = this.#heard.get(key);
    if (!last && !this.#keyring.authorizedName("status", key) && !this.#makeRoom()) return;
    const status = this.#keyring.open("status", signed, STATUS);
    if (status.time <= (last?.status.time ?? 0) || Math.abs(status.time - Date.now()) > MOST_SKEW_MILLIS)
      throw new PretickError(`a status of ${status.node} is out of date, or that node's clock is wrong`);
    const p99 = Math.max(0, ...status.pipelines.map(({ p99Micros }) => p99Micros));
    this.#heard.set(key, {
      status,
      at: Date.now(),
      latencies: [...(last?.latencies ?? []), p99].slice(-KEPT_LATENCIES),
    });
  }
}
