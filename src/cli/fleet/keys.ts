import { existsSync, mkdirSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { NAME } from "../../edge/internal.ts";
import { HOLDER, type Holder, Keyring } from "../../fleet/trust/keyring.ts";
import { Signer } from "../../fleet/trust/keys.ts";
import { report, table } from "../terminal.ts";
import { type FleetFlags, keyPath, keyringPath, withController } from "./connect.ts";

function list(holders: readonly Holder[], json: boolean | undefined): void {
  const rows = holders.map(({ name, roles, key }) => [name, roles.join(", "), key]);
  report({ keys: holders }, json, () => [table([["name", "roles", "public key"], ...rows])]);
}

export async function init(fleet: string, flags: FleetFlags & { readonly as: string }): Promise<void> {
  const keyring = keyringPath(flags);
  const key = keyPath(flags);
  const taken = [keyring, key].find(existsSync);
  if (taken)
    throw new PretickError(
      `${taken} is there already, and replacing it would lock you out of its fleet: give another --dir`,
    );
  for (const name of [fleet, flags.as]) validate(NAME, name, name);
  mkdirSync(flags.dir, { recursive: true });
  await Keyring.found(fleet, flags.as, Signer.create(key).publicKey).save(keyring);
  report({ fleet, keyring, key }, flags.json, () => [
    `Keep ${key} secret. Give each node a copy of ${keyring}, with --trust.`,
  ]);
}

export function enroll(nodes: readonly string[], flags: FleetFlags & { readonly all?: boolean }): Promise<void> {
  if (nodes.length > 0 === Boolean(flags.all)) throw new PretickError("name the nodes to enroll, or give --all");
  const wanted = nodes.map((node) => node.split("=")).map(([name, key]) => ({ name, key }));
  return withController(flags, true, async (controller) =>
    list(await controller.enroll(flags.all ? undefined : wanted), flags.json),
  );
}

interface KeysFlags extends FleetFlags {
  readonly add?: string;
  readonly roles?: readonly string[];
  readonly remove?: readonly string[];
  readonly rotate?: boolean;
}

function newHolder({ add = "", roles = ["release", "control"], dir }: KeysFlags): Holder {
  const [name, key] = add.split("=");
  const holder = validate(HOLDER.partial({ key: true }), { name, key, roles }, "--add");
  return { ...holder, key: holder.key ?? Signer.create(join(dir, `${name}.key`)).publicKey };
}

export function keys(flags: KeysFlags): Promise<void> {
  const { add, remove, rotate } = flags;
  return withController(flags, Boolean(add || remove || rotate), async (controller) => {
    if (add || remove) await controller.changeKeys(add ? [newHolder(flags)] : [], remove);
    if (rotate) {
      controller.keyring.requireAuthorized("keys", controller.signer.publicKey);
      // Whatever fails, the key that the fleet trusts is on disk.
      const next = `${keyPath(flags)}.next`;
      await controller.rotate(Signer.create(next));
      await rename(next, keyPath(flags));
    }
    list(controller.keyring.holders, flags.json);
  });
}
