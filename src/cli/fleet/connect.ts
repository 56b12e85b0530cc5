import { existsSync } from "node:fs";
import { join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import type { BrokerOptions } from "../../fleet/broker.ts";
import { Controller } from "../../fleet/controller.ts";
import { Keyring } from "../../fleet/trust/keyring.ts";
import { Signer } from "../../fleet/trust/keys.ts";
import { printable } from "../terminal.ts";

export interface FleetFlags extends BrokerOptions {
  readonly dir: string;
  readonly key?: string;
  readonly json?: boolean;
}

export const keyringPath = ({ dir }: FleetFlags): string => join(dir, "keyring.json");
export const keyPath = ({ dir, key }: FleetFlags): string => key ?? join(dir, "operator.key");

const warn = (message: string): void => void process.stderr.write(`pretick: ${printable(message)}\n`);

/** Afterwards the keyring file has all the changes that the broker had. */
export async function withController<T>(
  flags: FleetFlags,
  signs: boolean,
  work: (controller: Controller) => Promise<T>,
): Promise<T> {
  const path = keyringPath(flags);
  if (!existsSync(path)) throw new PretickError(`there is no ${path}: run \`pretick fleet init\`, or give --dir`);
  const keyring = Keyring.read(path);
  let known = keyring.changes.length;
  const controller = await Controller.connect({
    ...flags,
    keyring,
    copies: join(flags.dir, "copies"),
    warn,
    signer: signs ? Signer.read(keyPath(flags)) : undefined,
  });
  const { warning } = controller.broker;
  if (warning) warn(warning);
  const saveKeys = async (): Promise<void> => {
    if (keyring.changes.length === known) return;
    known = keyring.changes.length;
    await keyring.save(path);
  };
  // A command that is killed must not leave copies whose keys the folder lacks.
  const saving = setInterval(() => saveKeys().catch(({ message }: Error) => warn(message)), 1000);
  try {
    return await work(controller);
  } finally {
    clearInterval(saving);
    await controller.close();
    await saveKeys();
  }
}
