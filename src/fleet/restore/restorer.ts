import { z } from "zod";
import { type FileRef, shortId } from "../../edge/internal.ts";
import type { Broker, Stored } from "../broker.ts";
import { hasFile, hasReceipt, putReceipt, uploadFile } from "../releases.ts";
import { restoreKeys } from "../trust/distribution.ts";
import type { Keyring } from "../trust/keyring.ts";
import { SIGNED, type Signed } from "../trust/keys.ts";
import { type Copies, STATEMENTS, type StatementKind } from "./copies.ts";

/** In case a loss gave no sign. */
const CHECK_EVERY_MILLIS = 600_000;
const RETRY_MILLIS = 2000;
/** Another holder may take over an upload that has had this long, and a second for each megabyte. */
const CLAIM_MILLIS = 30_000;

interface Check {
  readonly at: number;
  readonly connection: string;
}

export interface RestorerOptions {
  /** Upload a file only if no other holder is doing so, as one of a thousand nodes should. */
  readonly takesTurns: boolean;
  /** Is told what has been restored, and what could not be kept or restored. */
  warn(message: string): void;
}

/** Keeps copies of what the broker stores, and gives the broker back what it has lost. */
export class Restorer {
  readonly #broker: Broker;
  readonly #keyring: Keyring;
  readonly #options: RestorerOptions;
  /** Other holders' claims to upload a file, and when each was first seen. */
  readonly #claims = new Map<string, { readonly revision: number; readonly at: number }>();
  readonly #revisions = new Map<string, number>();
  /** When, and on which connection, the broker was last found to have everything. */
  #checked: Check | undefined;
  #notBefore = 0;
  #checking: Promise<void> | undefined;

  constructor(broker: Broker, keyring: Keyring, options: RestorerOptions) {
    this.#broker = broker;
    this.#keyring = keyring;
    this.#options = options;
  }

  /** Reads a statement from the broker. Of that and the copy, the newer one replaces the other. */
  async read(copies: Copies, kind: StatementKind): Promise<Stored<Signed> | undefined> {
    const key = STATEMENTS[kind].keyOf(copies.pipeline);
    const stored = await this.#broker.get(key, SIGNED);
    const lastRevision = this.#revisions.get(key) ?? 0;
    this.#revisions.set(key, stored?.revision ?? 0);
    // Revisions only grow, unless the broker has begun anew.
    if ((stored?.revision ?? 0) < lastRevision) this.#checked = undefined;
    if (stored && (!stored.value || copies.holds(kind, stored.value))) return stored;
    const own = copies.newest(kind);
    if (own && (!stored?.value || copies.isNewer(kind, own, stored.value))) {
      this.#checked = undefined;
      // Whoever reads the statement needs the key that signed it.
      await restoreKeys(this.#broker, this.#keyring);
      if (!copies.trusts(kind, own)) return stored;
      if (await this.#broker.replace(key, own, stored?.revision)) {
        this.#options.warn(`the broker had ${stored ? "an old" : "no"} ${kind} for ${copies.pipeline}: restored it`);
        this.#broker.announce();
      }
      return this.read(copies, kind);
    }
    if (stored?.value && copies.trusts(kind, stored.value)) void this.keep(copies, kind, stored.value);
    return stored;
  }

  /** A copy that cannot be written must not hold up an order. */
  keep(copies: Copies, kind: StatementKind, signed: Signed): Promise<void> {
    return copies
      .keep(kind, signed)
      .catch(({ message }: Error) => this.#options.warn(`cannot keep a copy of the ${kind}: ${message}`));
  }

  /** Restores keys, statements and files, if there is reason to think that the broker lacks any. It never rejects. */
  check(pipelines: readonly Copies[]): Promise<void> {
    const { server_id, client_id } = this.#broker.connection.info ?? {};
    const now = { at: performance.now(), connection: `${server_id} ${client_id}` };
    const isDue = this.#checked?.connection !== now.connection || now.at - this.#checked.at > CHECK_EVERY_MILLIS;
    if (isDue && now.at >= this.#notBefore) this.#checking ??= this.#check(pipelines, now);
    return this.#checking ?? Promise.resolve();
  }

  async #check(pipelines: readonly Copies[], begun: Check): Promise<void> {
    // Set first, so that a sign of loss during the check leads to another.
    this.#checked = begun;
    const isWhole = await this.#restore(pipelines).catch(({ message }: Error) => {
      if (!this.#broker.connection.isClosed())
        this.#options.warn(`cannot restore what the broker may have lost: ${message}`);
      this.#notBefore = performance.now() + RETRY_MILLIS;
      return false;
    });
    if (!isWhole) this.#checked = undefined;
    this.#checking = undefined;
  }

  /** Resolves to false while another holder is uploading. */
  async #restore(pipelines: readonly Copies[]): Promise<boolean> {
    await restoreKeys(this.#broker, this.#keyring);
    let isWhole = true;
    for (const copies of pipelines) for (const kind of ["order", "round"] as const) await this.read(copies, kind);
    for (const copies of pipelines)
      for (const file of copies.namedFiles() ?? []) if (!(await this.#restoreFile(copies, file))) isWhole = false;
    return isWhole;
  }

  async #restoreFile({ files }: Copies, file: FileRef): Promise<boolean> {
    if (!files?.has(file) || (await hasReceipt(this.#broker, file))) return true;
    let bytes: Uint8Array;
    try {
      bytes = files.read(file);
    } catch (error) {
      this.#options.warn(`cannot restore a file: ${(error as Error).message}`);
      return true;
    }
    if (this.#options.takesTurns && !(await this.#claim(file))) return false;
    if (await hasFile(this.#broker, file)) return putReceipt(this.#broker, file).then(() => true);
    await uploadFile(this.#broker, file, bytes);
    this.#options.warn(`the broker lacked the file ${shortId(file.hash)}: restored it`);
    return true;
  }

  async #claim({ hash, size }: FileRef): Promise<boolean> {
    const key = `restoring.${hash}`;
    const claim = await this.#broker.get(key, z.unknown());
    if (claim) {
      const seen = this.#claims.get(hash);
      const at = seen?.revision === claim.revision ? seen.at : performance.now();
      this.#claims.set(hash, { revision: claim.revision, at });
      if (performance.now() - at < CLAIM_MILLIS + size / 1000) return false;
    }
    return this.#broker.replace(key, true, claim?.revision);
  }
}
