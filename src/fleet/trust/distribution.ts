// Synchronises a keyring with the broker's copy.
import { PretickError } from "../../base/errors.ts";
import type { Broker } from "../broker.ts";
import type { Keyring } from "./keyring.ts";
import { SIGNED } from "./keys.ts";

const keyOf = (version: number): string => `keys.${version}`;

/** Takes the changes of keys that the broker has and the keyring lacks. */
export async function pullKeys(broker: Broker, keyring: Keyring): Promise<void> {
  for (;;) {
    const known = [...keyring.changes];
    const next = await broker.get(keyOf(known.length + 1), SIGNED);
    if (!next) return;
    if (!next.value) throw new PretickError(`the broker's change of keys ${known.length + 1} is damaged`);
    keyring.follow([...known, next.value]);
  }
}

/** Also gives the broker back the changes that it has lost. */
export async function restoreKeys(broker: Broker, keyring: Keyring): Promise<void> {
  const { changes } = keyring;
  if (changes.length > 0 && !(await broker.get(keyOf(changes.length), SIGNED)))
    for (const [i, change] of changes.entries()) await broker.replace(keyOf(i + 1), change);
  await pullKeys(broker, keyring);
}

/** Of two changes at the same time, the broker takes one, and the other is made again after it. */
export async function changeKeys(broker: Broker, keyring: Keyring, change: (next: Keyring) => void): Promise<void> {
  await pullKeys(broker, keyring);
  const next = keyring.copy();
  change(next);
  if (!(await broker.replace(keyOf(next.changes.length), next.changes.at(-1))))
    return changeKeys(broker, keyring, change);
  keyring.follow(next.changes);
  broker.announce();
}
