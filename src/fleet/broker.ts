import { readFileSync } from "node:fs";
import { unescape as percentDecode } from "node:querystring";
import { JetStreamApiCodes, JetStreamApiError } from "@nats-io/jetstream";
import { type KV, Kvm } from "@nats-io/kv";
import { connect, credsAuthenticator, type Msg, type NatsConnection, type Subscription } from "@nats-io/transport-node";
import type { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { parseJson } from "../base/json-file.ts";
import { range } from "../base/lists.ts";
import { type FileRef, requireIntact, shortId } from "../edge/internal.ts";
import { reading } from "../runtime/files.ts";
import { isLoopback } from "../service/access.ts";

const DEFAULT_BROKER = "nats://127.0.0.1:4222";
/** Half of what a broker takes in one message by default. */
const CHUNK_BYTES = 1 << 19;

export interface BrokerOptions {
  /** nats:// or tls://, with a token or `user:password` before the host if it needs one. Commas separate a cluster's URLs. */
  readonly broker?: string;
  /** A NATS credentials file. */
  readonly creds?: string;
}

export interface Stored<Value> {
  /** Missing if what is stored is malformed. It can still be replaced. */
  readonly value?: Value;
  readonly revision: number;
}

export function connectionOptions({ broker = DEFAULT_BROKER, creds }: BrokerOptions) {
  const addresses = broker.split(",").map((url) => (url.includes("://") ? url : `nats://${url}`).trim());
  if (!addresses.every((address) => URL.canParse(address)))
    throw new PretickError(`the broker's address must be a URL such as ${DEFAULT_BROKER}`);
  const urls = addresses.map((address) => new URL(address));
  const [user, pass] = [urls[0].username, urls[0].password].map((part) => percentDecode(part) || undefined);
  return {
    servers: urls.map(({ host }) => host),
    ...(pass ? { user, pass } : { token: user }),
    ...(urls[0].protocol === "tls:" && { tls: {} }),
    ...(creds && { authenticator: credsAuthenticator(reading(creds, () => readFileSync(creds))) }),
  };
}

/** One fleet's part of a NATS server. It only carries things: nothing that comes from it is trusted. */
export class Broker {
  readonly connection: NatsConnection;
  readonly #fleet: string;
  readonly #state: KV;
  readonly #files: KV;

  private constructor(connection: NatsConnection, fleet: string, [state, files]: readonly KV[]) {
    this.connection = connection;
    this.#fleet = fleet;
    this.#state = state;
    this.#files = files;
  }

  /** Once connected, it reconnects for ever. Only a writer needs to `create` the fleet's buckets. */
  static async connect(fleet: string, options: BrokerOptions, create = false): Promise<Broker> {
    const settings = connectionOptions(options);
    let connection: NatsConnection | undefined;
    try {
      connection = await connect({
        ...settings,
        maxReconnectAttempts: -1,
        reconnectTimeWait: 500,
        pingInterval: 2000,
        timeout: 10_000,
      });
      const buckets = new Kvm(connection);
      if (create) await Promise.all(bucketsOf(fleet).map((name) => buckets.create(name)));
      const opened = await Promise.all(bucketsOf(fleet).map((name) => buckets.open(name)));
      return new Broker(connection, fleet, opened);
    } catch (cause) {
      await connection?.close();
      const hint = connection ? "; does it run with JetStream (nats-server -js)?" : "";
      throw new PretickError(`cannot use the broker at ${settings.servers}: ${(cause as Error).message}${hint}`, {
        cause,
      });
    }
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
    const entry = await this.#asking(() => this.#state.get(key));
    if (entry?.operation !== "PUT") return undefined;
    try {
      return { value: parseJson(schema, entry.string(), key), revision: entry.revision };
    } catch {
      return { revision: entry.revision };
    }
  }

  async keys(pattern: string): Promise<string[]> {
    const keys: string[] = [];
    for await (const key of await this.#asking(() => this.#state.keys(pattern))) keys.push(key);
    return keys;
  }

  /** Writes only if the key is still at `revision`, where 0 is absent, and says whether it was. */
  async replace(key: string, value: unknown, revision = 0): Promise<boolean> {
    const text = JSON.stringify(value);
    const write = () => (revision > 0 ? this.#state.update(key, text, revision) : this.#state.create(key, text));
    const isRace = (error: unknown): boolean =>
      error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamWrongLastSequence;
    return this.#asking(() => write().then(Boolean, (error) => (isRace(error) ? false : Promise.reject(error))));
  }

  /** Tells the nodes to look again. They also do so by themselves, now and then. */
  announce(): void {
    this.publish(["changed"], null);
  }

  async upload({ hash }: FileRef, bytes: Uint8Array): Promise<void> {
    for (const i of range(Math.ceil(bytes.length / CHUNK_BYTES)))
      await this.#asking(() => this.#files.put(`${hash}.${i}`, bytes.subarray(i * CHUNK_BYTES, (i + 1) * CHUNK_BYTES)));
  }

  /** Rejects unless what the broker has is the file with that hash. */
  async download(file: FileRef): Promise<Uint8Array> {
    const chunks: Uint8Array[] = [];
    for (const i of range(Math.ceil(file.size / CHUNK_BYTES))) {
      const entry = await this.#asking(() => this.#files.get(`${file.hash}.${i}`));
      if (!entry) throw new PretickError(`the broker does not have the file ${shortId(file.hash)}`);
      chunks.push(entry.value);
    }
    return requireIntact(file, Buffer.concat(chunks, file.size));
  }

  async close(): Promise<void> {
    const patience = new Promise((resolve) => setTimeout(resolve, 500).unref());
    await Promise.race([this.connection.flush().catch(() => {}), patience]);
    await this.connection.close();
  }

  /** A broker that comes back without its storage has no buckets, so they are made again. */
  async #asking<T>(request: () => Promise<T>): Promise<T> {
    const answer = request().catch(async (error: Error) => {
      if (!(error.name === "StreamNotFoundError" || error.name === "JetStreamNotEnabled")) throw error;
      const buckets = new Kvm(this.connection);
      await Promise.all(bucketsOf(this.#fleet).map((name) => buckets.create(name))).catch((cause: Error) => {
        throw new Error(`the fleet's buckets are missing, and this account cannot make them: ${cause.message}`);
      });
      return request();
    });
    return answer.catch((cause: Error) => {
      throw new PretickError(`a request to the broker failed: ${cause.message}`, { cause });
    });
  }
}

const bucketsOf = (fleet: string): string[] => [`pretick-${fleet}-state`, `pretick-${fleet}-files`];
