import { z } from "zod";
import { unique } from "../../../../base/lists.ts";
import { bytesOf, toBytes, type Verify } from "../messages.ts";
import { MAX_SECURE_NODES, type Round } from "../settings.ts";
import { digest, isUsableKey, SECRET_BYTES, SHARE_BYTES, TAG_BYTES } from "./primitives.ts";

const VERSION = "pretick secure aggregation 1";

export const NAME = z.string().max(256);
export const SIGNATURE = z.string().max(256);
export const DIGEST = bytesOf(SECRET_BYTES);
/** A share of a node's own seed and one of its mask key, sealed for one peer. */
export const BOX = bytesOf(2 * SHARE_BYTES + TAG_BYTES);

export const listOf = <Item extends z.ZodType>(item: Item): z.ZodArray<Item> => z.array(item).max(MAX_SECURE_NODES);
export const NAMES = listOf(NAME).refine((names) => unique(names).length === names.length, "a node is listed twice");

/** A node's public keys for one round. The secret behind `channel` is never shared, and the one behind `mask` is. */
export const KEYS = z.strictObject({
  channel: bytesOf(SECRET_BYTES),
  mask: bytesOf(SECRET_BYTES),
  signature: SIGNATURE,
});
export const MEMBER = KEYS.extend({ name: NAME });
export type MemberKeys = z.output<typeof MEMBER>;

/** What is signed or derived says what it is for, so that nothing made for one use serves another. */
const statement = (...parts: unknown[]): Buffer => Buffer.from(JSON.stringify([VERSION, ...parts]));

export const keysStatement = (round: Round, { name, channel, mask }: Omit<MemberKeys, "signature">): Buffer =>
  statement("keys", round.id, round.size, Object.entries(round.settings).sort(), name, channel, mask);

export const isGenuine = (round: Round, member: MemberKeys, verify: Verify): boolean =>
  verify(member.name, keysStatement(round, member), toBytes(member.signature)) &&
  [member.channel, member.mask].every(isUsableKey);

/** The nodes that sent keys. All that follows is bound to it, and so to keys that each node has just made. */
export class KeyRoster {
  readonly members: ReadonlyMap<string, MemberKeys>;
  /** How many shares give a secret. Over two thirds, so that a coordinator and a few nodes cannot form two quorums. */
  readonly threshold: number;
  private readonly digest: string;

  constructor(round: Round, members: readonly MemberKeys[]) {
    this.members = new Map(members.map((member) => [member.name, member]));
    this.threshold = Math.max(round.settings.minNodes, Math.floor((2 * members.length) / 3) + 1);
    this.digest = digest(Buffer.concat(members.map((member) => keysStatement(round, member))));
  }

  boxPurpose(from: string, to: string): Buffer {
    return statement("box", this.digest, from, to);
  }

  maskPurpose(): Buffer {
    return statement("mask", this.digest);
  }

  survivorsStatement(peers: readonly string[], survivors: readonly string[]): Buffer {
    return statement("survivors", this.digest, peers, survivors);
  }
}

/** One of a pair adds their mask, and the other subtracts it. */
export const maskSign = (node: string, peer: string): number => (node < peer ? 1 : -1);
