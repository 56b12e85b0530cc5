// Makes a bucket, and gives it its replicas and its size.
import { setTimeout as sleep } from "node:timers/promises";
import type { JetStreamManager, StreamInfo } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { range } from "../../base/lists.ts";
import { isForbidden, means } from "./failures.ts";
import { isFromOldServer, oldLeader, refuseOld } from "./versions.ts";

const DEFAULT_REPLICAS = 3;
const CATCH_UP_MILLIS = 30_000;
const POLL_MILLIS = 100;
/** Of an account's storage, the most that a bucket takes unasked. */
const SHARE_OF_ACCOUNT = 1 / 4;

export interface BucketPlan {
  readonly name: string;
  readonly replicas?: number;
  readonly size?: number;
  /** Its size where none was given and the account requires one. */
  readonly usualSize: number;
}

export const streamOf = (bucket: string): string => `KV_${bucket}`;

/** A leaf node on its own calls itself a cluster, under its own name. */
const isClustered = ({ cluster }: StreamInfo): boolean => Boolean(cluster?.name) && cluster?.name !== cluster?.leader;

const hasCaughtUp = ({ config, cluster }: StreamInfo): boolean => {
  const followers = cluster?.replicas?.filter(({ current, offline }) => current || offline) ?? [];
  return Boolean(cluster?.leader) && followers.length === config.num_replicas - 1;
};

export class BucketPlacement {
  readonly #manager: JetStreamManager;
  readonly #plan: BucketPlan;
  readonly #oldServers: () => Promise<string[]>;

  constructor(manager: JetStreamManager, plan: BucketPlan, oldServers: () => Promise<string[]>) {
    this.#manager = manager;
    this.#plan = plan;
    this.#oldServers = oldServers;
  }

  info(): Promise<StreamInfo> {
    return this.#manager.streams.info(streamOf(this.#plan.name));
  }

  /** On old servers it gets one replica, which is safe there. */
  async create(): Promise<void> {
    const { name, size } = this.#plan;
    const add = (replicas: number, max_bytes = -1) =>
      new Kvm(this.#manager.jetstream()).create(name, { replicas, max_bytes, allow_direct: false });
    try {
      const isOld = isFromOldServer(await this.#manager.getAccountInfo()) || (await this.#oldServers()).length > 0;
      await withMost(isOld ? [1] : this.#countsAbove(0), (replicas) =>
        add(replicas, size).catch(async (error) =>
          means(error, "needsSize") ? add(replicas, await this.#sizeFor(replicas)) : Promise.reject(error),
        ),
      );
    } catch (cause) {
      if (means(cause, "exists")) return;
      if (!isForbidden(cause) && !means(cause, "unplaceable")) throw cause;
      const why = isForbidden(cause) ? "this account may not make it" : "there is no place for it";
      throw new Error(`the bucket ${name} is missing, and ${why}: ${(cause as Error).message}`, { cause });
    }
  }

  /** Brings a bucket up to the plan. Resolves to a warning if it stays short of the default number of replicas. */
  async adjust(): Promise<string | undefined> {
    const { name, replicas, size } = this.#plan;
    const info = await this.info();
    const has = info.config.num_replicas;
    const wanted = replicas ?? (isClustered(info) ? DEFAULT_REPLICAS : 1);
    if (wanted > 1 && !isClustered(info))
      throw new Error(`${wanted} replicas need a cluster, and this server is alone`);
    if (Math.max(has, wanted) > 1) {
      const old = await this.#oldServers();
      refuseOld(old.length > 0 ? old : oldLeader(info), has > 1);
    }
    if (size && size !== info.config.max_bytes) await this.#resize(size, info);
    if (has >= wanted) return undefined;
    const fault = await this.#raise(has);
    if (!fault) return undefined;
    if (replicas) throw new Error(`the bucket ${name} cannot have ${replicas} replicas: ${fault}`);
    return `the bucket ${name} has fewer than ${wanted} replicas, so losing one server can stop the fleet's commands: ${fault}`;
  }

  async #resize(size: number, { config, state }: StreamInfo): Promise<void> {
    // The server would drop the oldest files, needed or not.
    if (size < state.bytes)
      throw new Error(
        `the bucket ${this.#plan.name} holds ${Math.ceil(state.bytes / 2 ** 20)} MiB, more than --bucket-size`,
      );
    await this.#manager.streams.update(config.name, { max_bytes: size });
  }

  /** Resolves to the reason, if the bucket did not get all its replicas or they are not up to date. */
  async #raise(has: number): Promise<string | undefined> {
    let fault: string | undefined;
    // Followers answer direct reads, from what may be an old copy.
    const update = (num_replicas: number) =>
      this.#manager.streams.update(streamOf(this.#plan.name), { num_replicas, allow_direct: false }).catch((error) => {
        fault ??= error.message;
        throw error;
      });
    try {
      await withMost(this.#countsAbove(has), update);
    } catch (error) {
      if (isForbidden(error) || means(error, "unplaceable")) return fault;
      throw error;
    }
    for (const deadline = performance.now() + CATCH_UP_MILLIS; performance.now() < deadline; await sleep(POLL_MILLIS)) {
      const info = await this.info();
      if (info.config.num_replicas > has && hasCaughtUp(info)) return fault;
    }
    return "the new ones are still copying it";
  }

  /** The numbers of replicas to try, best first. */
  #countsAbove(has: number): number[] {
    const { replicas } = this.#plan;
    return replicas ? [replicas] : range(DEFAULT_REPLICAS - has).map((i) => DEFAULT_REPLICAS - i);
  }

  async #sizeFor(replicas: number): Promise<number> {
    const account = await this.#manager.getAccountInfo();
    const { max_storage, storage_max_stream_bytes } = (account.tiers?.[`R${replicas}` as "R1"] ?? account).limits;
    const share = Math.floor((max_storage * SHARE_OF_ACCOUNT) / replicas);
    return Math.min(...[this.#plan.usualSize, share, storage_max_stream_bytes].filter((limit) => limit > 0));
  }
}

async function withMost(
  [count, ...fewer]: readonly number[],
  place: (replicas: number) => Promise<unknown>,
): Promise<void> {
  await place(count).catch((error) =>
    fewer.length > 0 && means(error, "unplaceable") ? withMost(fewer, place) : Promise.reject(error),
  );
}
