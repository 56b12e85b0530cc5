import { PretickError } from "../../base/errors.ts";
import type { Broker } from "../broker.ts";
import type { Roster } from "../roster.ts";
import type { Holder } from "./keyring.ts";

export interface Enrollee {
  readonly name: string;
  readonly key?: string;
}

/**
 * On loopback, a node without a `key` gets the one that it shows on the broker, and by default all that are waiting are
 * meant. Elsewhere anybody could show a key under a node's name.
 */
export async function holdersToEnroll(broker: Broker, roster: Roster, nodes?: readonly Enrollee[]): Promise<Holder[]> {
  if (!nodes?.every(({ key }) => key)) {
    if (!broker.isOnLoopback)
      throw new PretickError(
        "other machines can reach this broker, so a key shown on it may be anybody's: enroll each node as NAME=KEY, with the key that the node logs as it starts",
      );
    await roster.complete();
  }
  const waiting = roster.nodes.filter(({ enrolled }) => !enrolled);
  const shownBy = (name: string): string => {
    const [first, second] = waiting.filter(({ node }) => node === name);
    if (first && !second) return first.key;
    throw new PretickError(
      first
        ? `two nodes call themselves ${name}: enroll the right one as ${name}=KEY`
        : `no node named ${name} is waiting`,
    );
  };
  const wanted = nodes ?? waiting.map(({ node }) => ({ name: node, key: undefined }));
  if (wanted.length === 0) throw new PretickError("no node is waiting to be enrolled");
  return wanted.map(({ name, key }) => ({ name, key: key ?? shownBy(name), roles: ["node"] }));
}
