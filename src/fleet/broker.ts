import type { Msg, NatsConnection, Subscription } from "@nats-io/transport-node";
import type { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { parseJson } from "../base/json-file.ts";
import type { FileRef } from "../edge/internal.ts";
import { isLoopback } from "../service/access.ts";
import type { Bucket } from "./nats/bucket.ts";
import { FileStore } from "./nats/files.ts";
import { type BrokerLink, openLink } from "./nats/link.ts";
import { type BrokerOptions, connectionOptions } from "./nats/options.ts";

export { type BrokerOptions, connectionOptions };

export interface Stored<Value> {
  /** Missing if what is stored is malformed. It can still be replaced. */
  readonly value?: Value;
  readonly revision: number;
}

/** One fleet's part of a NATS server or cluster. It only carries things: nothing that comes from it is trusted. */
export class Broker {
  readonly connection: NatsConnection;
  /** Why the buckets have less redundancy than a cluster should give them, if they do. */
  readonly warning: string | undefined;
  readonly #fleet: string;
  readonly #state: Bucket;
  readonly #files: FileStore;

  private constructor(fleet: string, { connection, state, files, warning }: BrokerLink) {
    this.connection = connection;
    this.warning = warning;
    this.#fleet = fleet;
    this.#state = state;
    this.#files = new FileStore(files, state);
  }

  /**
   * Once connected, it reconnects for ever. A controller asks it to `prepare` the fleet's buckets: to check the servers, and
   * to give the buckets their replicas and size.
   */
  static async connect(fleet: string, options: BrokerOptions, prepare = false): Promise<Broker> {
    return new Broker(fleet, await openLink(fleet, options, prepare));
  }

  /** Whether only this machine can publish on it: it is reached on loopback, listens nowhere else, and has no cluster. */
  get isOnLoopback(): boolean {
    const { host = "", cluster } = this.connection.info ?? {};
    return !cluster && [host, this.connection.getServer().replace(/:\d+$/, "")].every(isLoopback);
  }

  subject(...tokens: string[]): string {
    return ["pretick", this.#fleet, ...tokens].join(".");
  }

  /** At most once: while the broker is away, it is lost. */
  publish(tokens: readonly string[], value: unknown): void {
    if (!this.connection.isClosed()) this.connection.publish(this.subject(...tokens), JSON.stringify(value));
  }

  /** Messages that do not fit the schema, or that `take` refuses with a `PretickError`, are dropped. */
  subscribe<Schema extends z.ZodType>(
    tokens: readonly string[],
    schema: Schema,
    take: (value: z.output<Schema>, message: Msg) => void,
  ): Subscription {
    const callback = (failure: Error | null, message: Msg): void => {
      try {
        if (!failure) take(parseJson(schema, message.string(), "a message"), message);
      } catch (error) {
        if (!(error instanceof PretickError)) throw error;
      }
    };
    return this.connection.subscribe(this.subject(...tokens), { callback });
  }

  async get<Schema extends z.ZodType>(key: string, schema: Schema): Promise<Stored<z.output<Schema>> | undefined> {
    const entry = await this.#state.get(key);
    if (!entry) return undefined;
    try {
      return { value: parseJson(schema, new TextDecoder().decode(entry.value), key), revision: entry.revision };
    } catch {
      return { revision: entry.revision };
    }
  }

  async keys(pattern: string): Promise<string[]> {
    const keys = await this.#state.keys(pattern);
    const entries = await Promise.all(keys.map((key) => this.#state.get(key)));
    return keys.filter((_, i) => entries[i]);
  }

  /** Writes only if the key is still at `revision`, where 0 is absent, and says whether it was. */
  replace(key: string, value: unknown, revision = 0): Promise<boolean> {
    return this.#state.replace(key, Buffer.from(JSON.stringify(value)), revision);
  }

  /** Tells the nodes to look again. They also do so by themselves, now and then. */
  announce(): void {
    this.publish(["changed"], null);
  }

  /** When there is no room, files that no order names are dropped. */
  upload(file: FileRef, bytes: Uint8Array): Promise<void> {
    return this.#files.upload(file, bytes);
  }

  /** Rejects unless what the broker has is the file with that hash. */
  download(file: FileRef): Promise<Uint8Array> {
    return this.#files.download(file);
  }

  async close(): Promise<void> {
    const patience = new Promise((resolve) => setTimeout(resolve, 500).unref());
    await Promise.race([this.connection.flush().catch(() => {}), patience]);
    await this.connection.close();
  }
}
