import { randomUUID } from "node:crypto";
import type { JetStreamClient, JetStreamManager, StoredMsg } from "@nats-io/jetstream";
import { headers, type MsgHdrs } from "@nats-io/transport-node";
import { PretickError } from "../../base/errors.ts";
import { isUnheard, means, retrying } from "./failures.ts";
import { BucketPlacement, type BucketPlan, streamOf } from "./placement.ts";
import { oldLeader, refuseOld } from "./versions.ts";

/** Holds the ids of a key's latest writes, newest first. */
const WRITES_HEADER = "Pretick-Writes";
const KEPT_WRITES = 16;

interface Entry {
  readonly value: Uint8Array;
  readonly revision: number;
  readonly written: Date;
}

export interface JetStream {
  readonly manager: JetStreamManager;
  readonly domain?: string;
  /** How long a request is repeated. */
  readonly patienceMillis: number;
  oldServers(): Promise<string[]>;
}

/** A deleted key leaves a marker. */
const isPresent = (message: StoredMsg | null): message is StoredMsg =>
  message !== null && !message.header?.has("KV-Operation");

/**
 * A NATS key-value bucket. Every read goes to its leader, since a follower may be behind. Requests are repeated through an
 * election, and a bucket that has vanished with its server's storage is made again.
 */
export class Bucket {
  readonly name: string;
  readonly #jetStream: JetStream;
  readonly #client: JetStreamClient;
  readonly #placement: BucketPlacement;
  readonly #stream: string;
  readonly #prefix: string;

  constructor(jetStream: JetStream, plan: BucketPlan) {
    this.name = plan.name;
    this.#jetStream = jetStream;
    this.#client = jetStream.manager.jetstream();
    this.#placement = new BucketPlacement(jetStream.manager, plan, jetStream.oldServers);
    this.#stream = streamOf(plan.name);
    this.#prefix = `$KV.${plan.name}.`;
  }

  /** Makes it or brings it up to its plan. Resolves to a warning, if there is one. */
  prepare(): Promise<string | undefined> {
    return this.#persisting(() => this.#placement.adjust());
  }

  async get(key: string): Promise<Entry | undefined> {
    const message = await this.#asking(() => this.#last(key));
    return isPresent(message) ? { value: message.data, revision: message.seq, written: message.time } : undefined;
  }

  /** Includes those that were deleted. */
  async keys(pattern: string): Promise<string[]> {
    const filter = { subjects_filter: this.#prefix + pattern };
    const { state } = await this.#asking(() => this.#jetStream.manager.streams.info(this.#stream, filter));
    return Object.keys(state.subjects ?? {}).map((subject) => subject.slice(this.#prefix.length));
  }

  async lastRevision(): Promise<number> {
    return (await this.#asking(() => this.#placement.info())).state.last_seq;
  }

  async put(key: string, value: Uint8Array): Promise<void> {
    await this.#asking(() =>
      this.#publish(key, value).catch(async (error) => {
        // Only the API tells a missing bucket from one without a leader.
        if (isUnheard(error)) await this.#placement.info();
        throw error;
      }),
    );
  }

  /**
   * Writes only if the key is still at `revision`, where 0 is absent, and says whether it was. A write may be stored though
   * its acknowledgement is lost, and others may follow it before we can look. So each passes on the ids of those before it.
   */
  replace(key: string, value: Uint8Array, revision: number): Promise<boolean> {
    const id = randomUUID();
    return this.#asking(async () => {
      const [info, last] = await Promise.all([this.#placement.info(), this.#last(key)]);
      const writes = last?.header?.get(WRITES_HEADER).split(" ", KEPT_WRITES) ?? [];
      if (writes.includes(id)) return true;
      if ((isPresent(last) ? last.seq : 0) !== revision) return false;
      if (info.config.num_replicas > 1) refuseOld(oldLeader(info), true);
      const header = headers();
      header.set(WRITES_HEADER, [id, ...writes].slice(0, KEPT_WRITES).join(" "));
      header.set("Nats-Expected-Last-Subject-Sequence", String(last?.seq ?? 0));
      await this.#publish(key, value, header);
      return true;
    });
  }

  /** Frees the room of the keys that match, except those that were written after `revision`. */
  async purge(pattern: string, revision: number): Promise<void> {
    const which = { filter: this.#prefix + pattern, seq: revision + 1 };
    await this.#asking(() => this.#jetStream.manager.streams.purge(this.#stream, which));
  }

  #last(key: string): Promise<StoredMsg | null> {
    return this.#jetStream.manager.streams.getMessage(this.#stream, { last_by_subj: this.#prefix + key });
  }

  #publish(key: string, value: Uint8Array, headers?: MsgHdrs): Promise<unknown> {
    const { domain } = this.#jetStream;
    return this.#client.publish(`${domain ? `$JS.${domain}.API.` : ""}${this.#prefix}${key}`, value, { headers });
  }

  #persisting<T>(request: () => Promise<T>): Promise<T> {
    return retrying(this.#jetStream.patienceMillis, () =>
      request().catch(async (error) => {
        if (!means(error, "missing")) throw error;
        await this.#placement.create();
        return request();
      }),
    );
  }

  #asking<T>(request: () => Promise<T>): Promise<T> {
    return this.#persisting(request).catch((cause: Error) => {
      throw new PretickError(`a request to the broker failed: ${cause.message}`, { cause });
    });
  }
}
