import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import type { DesiredRelease } from "../edge/internal.ts";
import type { Logger } from "../service/log.ts";
import { Broker, type BrokerOptions, connectionOptions } from "./broker.ts";
import { Heartbeat, type Reporter } from "./heartbeat.ts";
import { downloadRelease, verifyRelease } from "./releases.ts";
import { Copies } from "./restore/copies.ts";
import { Restorer } from "./restore/restorer.ts";
import { expiryOf } from "./rollout/expiry.ts";
import { isUnderWay, ORDER, type Order, type RolloutTarget } from "./rollout/order.ts";
import { HEARTBEAT_MILLIS } from "./status.ts";
import { pullKeys } from "./trust/distribution.ts";
import type { Keyring } from "./trust/keyring.ts";
import type { Signer } from "./trust/keys.ts";

/** In case an announcement was missed. */
const LOOK_EVERY_BEATS = 5;

export interface Follower {
  readonly pipeline: string;
  /** Has its releases' `files`, and takes the copies of its order and rounds. */
  readonly folder?: string;
  /** Of the newest order that it has taken. */
  readonly serial: number;
  take(serial: number, desired: readonly DesiredRelease[]): void;
}

/** What a member needs of its node. */
export interface Site extends Reporter {
  readonly log: Logger;
  readonly followers: readonly Follower[];
  keysChanged(): void;
  connected?(broker: Broker): void;
}

/** A node's link to its fleet. It passes on only what it has verified, and the node never waits for it. */
export class Member {
  broker: Broker | undefined;
  readonly #site: Site;
  readonly #keyring: Keyring;
  readonly #heartbeat: Heartbeat;
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;
  readonly #orderedBy = new Map<Follower, string>();
  /** In the order of the followers. */
  readonly #copies: readonly Copies[];
  /** Each pipeline's order that has been dealt with. Its revision alone would not do: those begin anew on a broker that was wiped. */
  readonly #seen = new Map<string, string | undefined>();
  /** When each pipeline's order was last asked for and read, by `performance.now()`. */
  readonly #readAt = new Map<string, number>();
  #restorer: Restorer | undefined;
  #looking: Promise<void> | undefined;
  #lookAgain = false;
  #lastWarning = "";

  constructor(site: Site, keyring: Keyring, signer: Signer, options: BrokerOptions) {
    connectionOptions(options);
    this.#site = site;
    this.#keyring = keyring;
    this.#heartbeat = new Heartbeat(site, keyring, signer);
    this.#copies = site.followers.map(({ pipeline, folder }) => new Copies(pipeline, keyring, folder));
    this.#running = this.#run(options);
  }

  report(): void {
    if (this.broker) this.#heartbeat.send(this.broker);
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await this.#running;
  }

  async #run(options: BrokerOptions): Promise<void> {
    const { signal } = this.#stop;
    for (let beat = 0; !signal.aborted; beat++) {
      if (!this.broker || this.broker.connection.isClosed())
        await this.#connect(options).catch((error) => this.#warn(error));
      this.report();
      if (beat % LOOK_EVERY_BEATS === 0) this.#look();
      await sleep(HEARTBEAT_MILLIS, undefined, { signal }).catch(() => {});
    }
    await this.broker?.close();
  }

  async #connect(options: BrokerOptions): Promise<void> {
    const broker = await Broker.connect(this.#keyring.fleet, options);
    this.broker = broker;
    this.#restorer = new Restorer(broker, this.#keyring, {
      takesTurns: true,
      warn: (message) => this.#warn({ message }),
    });
    this.#site.log.info("connected to the broker");
    broker.subscribe(["changed"], z.unknown(), () => this.#look());
    this.#site.connected?.(broker);
    this.#look();
    void (async () => {
      for await (const { type } of broker.connection.status()) {
        if (type === "disconnect") this.#site.log.warn("lost the broker; carrying on without it");
        if (type !== "reconnect") continue;
        this.#site.log.info("connected to the broker");
        this.#seen.clear();
        this.#look();
      }
    })();
  }

  #look(): void {
    const { broker } = this;
    this.#lookAgain = this.#looking !== undefined;
    if (!broker || !this.#restorer) return;
    this.#looking ??= this.#readOrders(broker, this.#restorer).finally(() => {
      this.#looking = undefined;
      if (this.#lookAgain) this.#look();
    });
  }

  async #readOrders(broker: Broker, restorer: Restorer): Promise<void> {
    for (const read of [
      () => this.#readKeys(broker),
      ...this.#site.followers.map((one, i) => () => this.#readOrder(restorer, one, this.#copies[i])),
    ])
      await read().catch((error) => this.#warn(error));
    // Files may be large, and no order should wait for them.
    void restorer.check(this.#copies);
  }

  async #readKeys(broker: Broker): Promise<void> {
    const before = this.#keyring.changes.length;
    await pullKeys(broker, this.#keyring).finally(() => {
      if (this.#keyring.changes.length === before) return;
      this.#site.keysChanged();
      this.#seen.clear();
    });
  }

  async #readOrder(restorer: Restorer, follower: Follower, copies: Copies): Promise<void> {
    const [lastReadAt, now] = [this.#readAt.get(follower.pipeline), performance.now()];
    const stored = await restorer.read(copies, "order");
    this.#readAt.set(follower.pipeline, now);
    const version = stored && `${stored.revision} ${stored.value?.signature}`;
    if (!stored || version === this.#seen.get(follower.pipeline)) return;
    this.#seen.set(follower.pipeline, version);
    if (!stored.value) throw new PretickError(`refused a malformed order for ${follower.pipeline}`);
    // Removing a key cancels the orders that it signed.
    if (this.#orderedBy.get(follower) === stored.value.key && !this.#keyring.authorizedName("order", stored.value.key))
      follower.take(follower.serial, []);
    const order = this.#keyring.verify("order", stored.value, ORDER).value;
    if (order.pipeline !== follower.pipeline)
      throw new PretickError(`refused an order for ${order.pipeline} that was stored under ${follower.pipeline}`);
    if (order.serial < follower.serial) throw new PretickError(`refused an old order for ${order.pipeline}`);
    this.#orderedBy.set(follower, stored.value.key);
    follower.take(order.serial, this.#desiredIn(order, lastReadAt));
    await restorer.read(copies, "round");
  }

  #desiredIn({ pipeline, rollout, stable }: Order, begunAfter: number | undefined): DesiredRelease[] {
    const desire = (
      { attempt, release, gates }: RolloutTarget,
      how: Pick<DesiredRelease, "live" | "settled" | "moment" | "limit">,
    ): DesiredRelease[] => {
      try {
        const verified = verifyRelease(this.#keyring, release, pipeline);
        const fetch: DesiredRelease["fetch"] = (running) =>
          downloadRelease(this.broker as Broker, verified.release, running);
        return [{ ...verified, attempt, gates, ...how, fetch }];
      } catch (error) {
        this.#warn(error as Error);
        return [];
      }
    };
    const isCanary = rollout.canaries.includes(this.#site.name);
    const moment = isCanary ? undefined : { time: rollout.plan.at };
    const limit = { since: rollout.since, until: expiryOf(rollout), begunAfter };
    return [
      ...(isUnderWay(rollout)
        ? desire(rollout, { live: isCanary || rollout.stage === "all", settled: false, moment, limit })
        : []),
      ...(stable ? desire(stable, { live: true, settled: true }) : []),
    ];
  }

  #warn({ message }: Pick<Error, "message">): void {
    if (message !== this.#lastWarning && !this.#stop.signal.aborted) this.#site.log.warn({ reason: message }, "fleet");
    this.#lastWarning = message;
  }
}
