import { randomUUID } from "node:crypto";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { parseJson, readJson, validate } from "../../base/json-file.ts";
import { NAME } from "../../edge/internal.ts";
import { writeDurably } from "../../service/durable-file.ts";
import { isSignedIn, PUBLIC_KEY, SIGNED, type Signed, type Signer } from "./keys.ts";

const ROLES = ["root", "release", "control", "node"] as const;
export type KeyRole = (typeof ROLES)[number];

/** The role that a key needs to sign each kind of statement. */
const REQUIRED_ROLES = {
  keys: "root",
  release: "release",
  order: "control",
  round: "control",
  request: "control",
  status: "node",
  vote: "node",
  reply: "node",
  secret: "node",
} as const satisfies Record<string, KeyRole>;
export type SignedStatement = keyof typeof REQUIRED_ROLES;

export const HOLDER = z.object({ name: NAME, key: PUBLIC_KEY, roles: z.array(z.enum(ROLES)).min(1) });
export type Holder = z.infer<typeof HOLDER>;

/** Names are removed first, so one change can replace a key. */
const CHANGE = z.object({ version: z.int(), remove: z.array(NAME), add: z.array(HOLDER) });

const FILE = z.object({
  format: z.literal(1, "this Pretick reads keyrings of format 1: upgrade it"),
  fleet: NAME,
  id: z.uuid(),
  founder: HOLDER,
  changes: z.array(SIGNED),
});
type KeyringFile = z.infer<typeof FILE>;

/** A fleet's public keys: its founder's, and a chain of changes, each signed by a root key of its time. */
export class Keyring {
  readonly #file: KeyringFile;
  #holders: ReadonlyMap<string, Holder>;

  constructor(file: KeyringFile) {
    this.#file = { ...file, changes: [] };
    this.#holders = new Map([[file.founder.key, file.founder]]);
    this.follow(file.changes);
  }

  static found(fleet: string, name: string, key: string): Keyring {
    const founder = { name, key, roles: ["root", "release", "control"] };
    return new Keyring(validate(FILE, { format: 1, fleet, id: randomUUID(), founder, changes: [] }, "the keyring"));
  }

  static read(path: string): Keyring {
    return new Keyring(readJson(FILE, path));
  }

  get fleet(): string {
    return this.#file.fleet;
  }

  get id(): string {
    return this.#file.id;
  }

  get changes(): readonly Signed[] {
    return this.#file.changes;
  }

  get holders(): Holder[] {
    return [...this.#holders.values()];
  }

  copy(): Keyring {
    return new Keyring(this.#file);
  }

  save(path: string): Promise<void> {
    return writeDurably(path, `${JSON.stringify(this.#file, null, 2)}\n`);
  }

  /** Takes the changes that it does not have yet. A shorter chain undoes nothing. */
  follow(chain: readonly Signed[]): void {
    for (const signed of chain.slice(this.changes.length)) {
      const { version, remove, add } = this.verify("keys", signed, CHANGE).value;
      if (version !== this.changes.length + 1) throw new PretickError("a change of keys is out of order");
      const holders = [...this.holders.filter(({ name }) => !remove.includes(name)), ...add];
      for (const field of ["name", "key"] as const)
        if (new Set(holders.map((holder) => holder[field])).size < holders.length)
          throw new PretickError(`the keyring has that ${field} already: remove it first`);
      if (!holders.some(({ roles }) => roles.includes("root"))) throw new PretickError("a fleet must keep a root key");
      this.#holders = new Map(holders.map((holder) => [holder.key, holder]));
      this.#file.changes.push(signed);
    }
  }

  change(root: Signer, add: readonly Holder[], remove: readonly string[] = []): void {
    const unknown = remove.find((name) => !this.holders.some((holder) => holder.name === name));
    if (unknown) throw new PretickError(`the keyring has no key named ${unknown}`);
    this.follow([...this.changes, this.sign("keys", root, { version: this.changes.length + 1, remove, add })]);
  }

  /** The name under which a key may make that kind of statement, if it may. */
  authorizedName(kind: SignedStatement, key: string): string | undefined {
    const holder = this.#holders.get(key);
    return holder?.roles.includes(REQUIRED_ROLES[kind]) ? holder.name : undefined;
  }

  requireAuthorized(kind: SignedStatement, key: string): string {
    const name = this.authorizedName(kind, key);
    if (!name) throw new PretickError(`the key ${key} does not have the role ${REQUIRED_ROLES[kind]} in this fleet`);
    return name;
  }

  sign(kind: SignedStatement, signer: Signer, value: unknown): Signed {
    return signer.sign(this.#domain(kind), value);
  }

  /** Checks the signature against the key that it names, but not whether that key is trusted. */
  open<Schema extends z.ZodType>(kind: SignedStatement, signed: Signed, schema: Schema): z.output<Schema> {
    if (!isSignedIn(this.#domain(kind), signed)) throw new PretickError(`the signature on this ${kind} is wrong`);
    return parseJson(schema, signed.text, `the ${kind}`);
  }

  accepts(kind: SignedStatement, signed: Signed): boolean {
    return this.authorizedName(kind, signed.key) !== undefined && isSignedIn(this.#domain(kind), signed);
  }

  /** Signs the same statement with another key. */
  signAgain(kind: SignedStatement, signer: Signer, { text }: Signed): Signed {
    return this.sign(kind, signer, JSON.parse(text));
  }

  verify<Schema extends z.ZodType>(kind: SignedStatement, signed: Signed, schema: Schema) {
    const by = this.requireAuthorized(kind, signed.key);
    return { by, value: this.open(kind, signed, schema) };
  }

  #domain(kind: SignedStatement): string {
    return `pretick 1 ${this.#file.id} ${kind}`;
  }
}
