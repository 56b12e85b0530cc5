import { split } from "shamir-secret-sharing";
import { z } from "zod";
import { defined, PretickError } from "../../../../base/errors.ts";
import type { Update } from "../aggregation.ts";
import { type RoundStep, read, type Sign, toBytes, toText, type Verify } from "../messages.ts";
import type { Round } from "../settings.ts";
import { MaskedSum } from "./masked-sum.ts";
import { agree, digest, newSecret, privateKeyOf, publicKeyOf, SHARE_BYTES, seal, unseal } from "./primitives.ts";
import {
  BOX,
  isGenuine,
  KeyRoster,
  keysStatement,
  listOf,
  MEMBER,
  maskSign,
  NAME,
  NAMES,
  SIGNATURE,
} from "./protocol.ts";

export interface Identity {
  readonly sign: Sign;
  readonly verify: Verify;
}

/** Yields the reply to the last request and the step that it awaits, and is resumed with that step's request. */
export type Conversation = AsyncGenerator<{ readonly reply?: unknown; readonly next?: RoundStep }, undefined, unknown>;

const DEAL = z.strictObject({ members: listOf(MEMBER) });
const OPEN = z.strictObject({ boxes: listOf(z.strictObject({ from: NAME, box: BOX })) });
const UPDATE = z.strictObject({ peers: NAMES });
const CONFIRM = z.strictObject({ survivors: NAMES });
const UNMASK = z.strictObject({ signatures: listOf(z.strictObject({ name: NAME, signature: SIGNATURE })) });

function insist(condition: boolean, refusal: string): void {
  if (!condition) throw new PretickError(refusal);
}

/** A node's side of Bonawitz et al.'s secure aggregation, in the form that withstands a coordinator that lies. */
export async function* maskedConversation(
  round: Round,
  name: string,
  { sign, verify }: Identity,
  release: () => Promise<Update>,
): Conversation {
  yield { next: "keys" };
  const seed = newSecret();
  const maskSecret = newSecret();
  const channelKey = privateKeyOf(newSecret());
  const maskKey = privateKeyOf(maskSecret);
  const keys = { channel: publicKeyOf(channelKey), mask: publicKeyOf(maskKey) };
  const signed = { ...keys, signature: toText(sign(keysStatement(round, { name, ...keys }))) };

  const { members } = read(DEAL, yield { reply: signed, next: "deal" }, "the request");
  const roster = new KeyRoster(round, members);
  const memberNamed = (peer: string) => defined(roster.members.get(peer));
  const checkSet = (nodes: readonly string[], isKnown: (node: string) => boolean): void => {
    insist(nodes.length >= roster.threshold, `${nodes.length} nodes are too few for secure aggregation`);
    insist(
      nodes.includes(name) && nodes.every(isKnown),
      "the list of nodes omits this one, or has a node that is out of the round",
    );
  };
  insist(roster.members.size === members.length, "a node is listed twice");
  checkSet([...roster.members.keys()], () => true);
  insist(memberNamed(name).channel === keys.channel, "its own keys were replaced");
  for (const member of members)
    insist(isGenuine(round, member, verify), `the signature on the keys of ${member.name} is invalid`);
  const seedShares = await split(seed, members.length, roster.threshold);
  const keyShares = await split(maskSecret, members.length, roster.threshold);
  const dealt = members.map((member, i) => {
    const key = agree(channelKey, member.channel, roster.boxPurpose(name, member.name));
    const box = toText(seal(key, Buffer.concat([seedShares[i], keyShares[i]])));
    return { box, seed: digest(seedShares[i]), key: digest(keyShares[i]) };
  });

  const { boxes } = read(OPEN, yield { reply: { seed: digest(seed), dealt }, next: "open" }, "the request");
  const held = new Map<string, Buffer>();
  for (const { from, box } of boxes.filter(({ from }) => roster.members.has(from))) {
    const shares = unseal(agree(channelKey, memberNamed(from).channel, roster.boxPurpose(from, name)), toBytes(box));
    if (shares) held.set(from, shares);
  }
  const shareOf = (peer: string, kind: "seed" | "key"): Buffer =>
    defined(held.get(peer)).subarray(...(kind === "seed" ? [0, SHARE_BYTES] : [SHARE_BYTES]));
  const opened = [...held.keys()].map((from) => ({
    from,
    seed: digest(shareOf(from, "seed")),
    key: digest(shareOf(from, "key")),
  }));

  const { peers } = read(UPDATE, yield { reply: { opened }, next: "update" }, "the request");
  checkSet(peers, (peer) => held.has(peer));
  const sum = new MaskedSum(round, members.length);
  sum.addUpdate(await release());
  sum.addMask(seed, 1);
  for (const peer of peers.filter((peer) => peer !== name)) {
    sum.addMask(agree(maskKey, memberNamed(peer).mask, roster.maskPurpose()), maskSign(name, peer));
  }

  const { survivors } = read(CONFIRM, yield { reply: { masked: toText(sum.bytes) }, next: "confirm" }, "the request");
  checkSet(survivors, (peer) => peers.includes(peer));
  const account = roster.survivorsStatement(peers, survivors);

  const reply = { signature: toText(sign(account)) };
  const { signatures } = read(UNMASK, yield { reply, next: "unmask" }, "the request");
  const signers = signatures.filter(
    (signer) => survivors.includes(signer.name) && verify(signer.name, account, toBytes(signer.signature)),
  );
  const isAgreed = new Set(signers.map((signer) => signer.name)).size >= roster.threshold;
  insist(isAgreed, "too few nodes confirmed the same survivors");
  // Both of a node's secrets would reveal its update. One share for each peer, once, is all that ever leaves.
  yield { reply: { shares: peers.map((peer) => toText(shareOf(peer, survivors.includes(peer) ? "seed" : "key"))) } };
}
