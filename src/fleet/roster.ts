import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../base/errors.ts";
import type { Broker } from "./broker.ts";
import { Freshness, type HeardReport } from "./freshness.ts";
import { HEARTBEAT_MILLIS, lastReportKey, type MemberStatus, type PipelineStatus, STATUS } from "./status.ts";
import type { Holder, Keyring } from "./trust/keyring.ts";
import { SIGNED, type Signed } from "./trust/keys.ts";

const ROLL_CALL_MILLIS = 1.5 * HEARTBEAT_MILLIS;
const SILENT_AFTER_MILLIS = 5 * HEARTBEAT_MILLIS;
/** Anyone on the broker can claim to be a node. */
const MOST_STRANGERS = 10_000;
const RECALLED_AT_ONCE = 100;
const BY_NAME = new Intl.Collator("en", { numeric: true });

/** A node, with its last report. One that has never been seen has no `time` and no pipelines. */
export interface Sighting extends Omit<MemberStatus, "time" | "challenges"> {
  readonly time?: number;
  readonly key: string;
  /** Its key is in the keyring, under its name. Until then, its reports are ignored. */
  readonly enrolled: boolean;
  readonly present: boolean;
  /** In milliseconds since 1970. Missing if it is not known. */
  readonly lastSeen?: number;
  /** How far its clock is ahead of this machine's, less the time that its report took to come. */
  readonly clockOffsetMillis?: number;
}

export interface Attendee extends PipelineStatus {
  readonly node: string;
  readonly present: boolean;
  readonly federates: boolean;
}

type RosterLink = Pick<Broker, "publish" | "subscribe" | "get">;

const isPresent = ({ at }: HeardReport): boolean => performance.now() - at < SILENT_AFTER_MILLIS;

/** The keyring's nodes and any others on the broker, each with its latest report. */
export class Roster {
  readonly #broker: RosterLink;
  readonly #keyring: Keyring;
  readonly #freshness = new Freshness();
  /** By key. */
  readonly #heard = new Map<string, HeardReport & { readonly clockOffsetMillis: number }>();
  /** What nodes that have not been heard left on the broker. It may be of any age, so it is only shown. */
  readonly #recalled = new Map<string, MemberStatus | undefined>();
  readonly #since = performance.now();

  constructor(broker: RosterLink, keyring: Keyring) {
    this.#broker = broker;
    this.#keyring = keyring;
    broker.subscribe(["status", "*"], SIGNED, (signed) => this.#hear(signed));
  }

  /** How long until every node that is there has been heard. */
  get millisUntilComplete(): number {
    return Math.max(0, Math.ceil(this.#since + ROLL_CALL_MILLIS - performance.now()));
  }

  /** `anew` also waits for nodes that have only just started. */
  complete(anew = false): Promise<void> {
    return sleep(anew ? ROLL_CALL_MILLIS : this.millisUntilComplete);
  }

  /** Reads the stored report of each enrolled node that has not been heard, once. */
  async recall(): Promise<void> {
    const unknown = this.#unheard().filter(({ key }) => !this.#recalled.has(key));
    while (unknown.length > 0)
      await Promise.all(
        unknown
          .splice(0, RECALLED_AT_ONCE)
          .map(async (holder) => this.#recalled.set(holder.key, await this.#storedReport(holder))),
      );
  }

  get nodes(): Sighting[] {
    const heard = [...this.#heard].map(([key, report]): Sighting => {
      const { challenges: _, ...status } = report.status;
      return {
        ...status,
        key,
        enrolled: this.#keyring.authorizedName("status", key) === status.node,
        present: isPresent(report),
        lastSeen: Math.round(Date.now() - (performance.now() - report.at)),
        clockOffsetMillis: report.clockOffsetMillis,
      };
    });
    return [
      ...heard.filter(({ enrolled, present }) => enrolled || present),
      ...this.#unheard().map((holder) => this.#absentee(holder)),
    ].sort((a, b) => BY_NAME.compare(a.node, b.node));
  }

  /** The enrolled nodes that have been heard to run a pipeline. */
  running(pipeline: string): Attendee[] {
    return [...this.#heard].flatMap(([key, report]) => {
      const { node, federates, pipelines } = report.status;
      const own =
        this.#keyring.authorizedName("status", key) === node && pipelines.find((one) => one.pipeline === pipeline);
      return own ? [{ ...own, node, federates, present: isPresent(report) }] : [];
    });
  }

  #unheard(): Holder[] {
    return this.#keyring.holders.filter(
      ({ name, key, roles }) => roles.includes("node") && this.#heard.get(key)?.status.node !== name,
    );
  }

  #absentee({ name, key }: Holder): Sighting {
    const absent = { node: name, key, enrolled: true, present: false };
    const stored = this.#recalled.get(key);
    if (!stored) return { ...absent, keys: 0, federates: false, pipelines: [] };
    const { challenges: _, ...status } = stored;
    return { ...status, ...absent, lastSeen: status.time <= Date.now() ? status.time : undefined };
  }

  async #storedReport({ name, key }: Holder): Promise<MemberStatus | undefined> {
    const signed = (await this.#broker.get(lastReportKey(name), SIGNED))?.value;
    try {
      return signed?.key === key ? this.#keyring.open("status", signed, STATUS) : undefined;
    } catch (error) {
      if (error instanceof PretickError) return undefined;
      throw error;
    }
  }

  #makeRoom(): boolean {
    if (this.#heard.size < MOST_STRANGERS) return true;
    for (const [key, report] of this.#heard)
      if (!isPresent(report) && !this.#keyring.authorizedName("status", key)) this.#heard.delete(key);
    return this.#heard.size < MOST_STRANGERS;
  }

  #hear(signed: Signed): void {
    const { key } = signed;
    const last = this.#heard.get(key);
    if (!last && !this.#keyring.authorizedName("status", key) && !this.#makeRoom()) return;
    const status = this.#keyring.open("status", signed, STATUS);
    const novelty = this.#freshness.judge(status, last);
    if (novelty === "unproven") this.#broker.publish(["challenge", status.node], this.#freshness.challenge());
    if (novelty === "new")
      this.#heard.set(key, { status, at: performance.now(), clockOffsetMillis: status.time - Date.now() });
  }
}
