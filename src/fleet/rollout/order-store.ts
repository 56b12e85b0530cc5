import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { getOrAdd } from "../../base/lists.ts";
import { NAME, type Package } from "../../edge/internal.ts";
import type { Broker, Stored } from "../broker.ts";
import { contentsOf } from "../releases.ts";
import { Copies, type StatementKind } from "../restore/copies.ts";
import { Restorer } from "../restore/restorer.ts";
import { pullKeys } from "../trust/distribution.ts";
import type { Keyring } from "../trust/keyring.ts";
import type { Signed } from "../trust/keys.ts";
import { ORDER, type Order, orderKey } from "./order.ts";

export interface CopyOptions {
  /** A folder for copies of the orders, the rounds and the releases' files, from which a broker that loses them is restored. */
  readonly copies?: string;
  /** Is told what has been restored, and what could not be copied. */
  warn?(message: string): void;
}

export interface StoredOrder {
  /** Missing if there is none, or its signer is no longer trusted. */
  readonly order?: Order;
  readonly revision?: number;
}

/** A controller's access to the orders on the broker, backed by its own copies. */
export class OrderStore {
  readonly #broker: Broker;
  readonly #keyring: Keyring;
  readonly #folder: string | undefined;
  readonly #warn: (message: string) => void;
  readonly #restorer: Restorer;
  readonly #copies = new Map<string, Copies>();
  #copying: Promise<void> = Promise.resolve();

  constructor(broker: Broker, keyring: Keyring, { copies: folder, warn = () => {} }: CopyOptions) {
    this.#broker = broker;
    this.#keyring = keyring;
    this.#folder = folder;
    this.#warn = warn;
    this.#restorer = new Restorer(broker, keyring, { takesTurns: false, warn });
    for (const name of folder && existsSync(folder) ? readdirSync(folder) : [])
      if (NAME.safeParse(name).success) this.#copiesOf(name);
  }

  async pipelines(): Promise<string[]> {
    return (await this.#broker.keys(orderKey("*"))).map((key) => key.slice(orderKey("").length));
  }

  async read(pipeline: string, keyring = this.#keyring): Promise<StoredOrder> {
    const stored = await this.readSigned("order", pipeline);
    if (!stored?.value) return { revision: stored?.revision };
    if (!this.#keyring.authorizedName("order", stored.value.key)) await pullKeys(this.#broker, this.#keyring);
    try {
      const order = keyring.verify("order", stored.value, ORDER).value;
      return { order: order.pipeline === pipeline ? order : undefined, revision: stored.revision };
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      return { revision: stored.revision };
    }
  }

  readSigned(kind: StatementKind, pipeline: string): Promise<Stored<Signed> | undefined> {
    return this.#restorer.read(this.#copiesOf(pipeline), kind);
  }

  /** Says whether the order that was read was still there to be replaced. */
  async replace(pipeline: string, signed: Signed, { revision }: StoredOrder): Promise<boolean> {
    if (!(await this.#broker.replace(orderKey(pipeline), signed, revision))) return false;
    this.#broker.announce();
    await this.#restorer.keep(this.#copiesOf(pipeline), "order", signed);
    return true;
  }

  /** Gives the broker back whatever it has lost. */
  restore(): Promise<void> {
    return this.#restorer.check([...this.#copies.values()]);
  }

  /** Copies the files that a pipeline's order names, from the package or else from the broker, and removes all others. */
  copyFiles(pipeline: string, built?: Package): Promise<void> {
    this.#copying = this.#copying.then(() => this.#copyFiles(this.#copiesOf(pipeline), built));
    return this.#copying;
  }

  async #copyFiles(copies: Copies, built: Package | undefined): Promise<void> {
    const { pipeline, files } = copies;
    if (!files) return;
    const given = new Map(built && contentsOf(built).map(([{ hash }, bytes]) => [hash, bytes]));
    try {
      for (const file of copies.namedFiles()?.filter((one) => !files.has(one)) ?? []) {
        // A file that nobody holds any more is not worth a word each time.
        const bytes = given.get(file.hash) ?? (await this.#broker.download(file).catch(() => undefined));
        if (bytes) await copies.keepFile(file, bytes);
      }
      const named = copies.namedFiles();
      if (named) await files.keepOnly(named);
    } catch (error) {
      this.#warn(`cannot keep a copy of the releases of ${pipeline}: ${(error as Error).message}`);
    }
  }

  #copiesOf(pipeline: string): Copies {
    const folder = this.#folder && NAME.safeParse(pipeline).success ? join(this.#folder, pipeline) : undefined;
    return getOrAdd(this.#copies, pipeline, () => new Copies(pipeline, this.#keyring, folder));
  }
}
