import { combine } from "shamir-secret-sharing";
import { z } from "zod";
import { defined, PretickError } from "../../../../base/errors.ts";
import { leastBy } from "../../../../base/lists.ts";
import type { Aggregate } from "../aggregation.ts";
import { type Attendance, RoundFailure } from "../attendance.ts";
import { bytesOf, toBytes, type Verify } from "../messages.ts";
import type { Round } from "../settings.ts";
import { MaskedSum, maskedLength } from "./masked-sum.ts";
import { agree, digest, privateKeyOf, publicKeyOf, SHARE_BYTES } from "./primitives.ts";
import { BOX, DIGEST, isGenuine, KEYS, KeyRoster, listOf, maskSign, NAME, SIGNATURE } from "./protocol.ts";

const DIGESTS = { seed: DIGEST, key: DIGEST };
const DEALT = z.strictObject({ box: BOX, ...DIGESTS });
const OPENED = z.strictObject({ opened: listOf(z.strictObject({ from: NAME, ...DIGESTS })) });

/** A dealer's digest of its seed and, by holder, the sealed shares and their digests. */
interface Deal {
  readonly seed: string;
  readonly to: (holder: string) => z.output<typeof DEALT>;
}
type Deals = (dealer: string) => Deal;

async function collectKeys(round: Round, attendance: Attendance, verify: Verify): Promise<KeyRoster> {
  const members = await attendance.gather(
    "keys",
    () => ({}),
    KEYS,
    (keys, name) => {
      if (!isGenuine(round, { name, ...keys }, verify)) throw new PretickError("the signature on its keys is invalid");
      return { name, ...keys };
    },
  );
  return new KeyRoster(round, [...members.values()]);
}

async function collectDeals(roster: KeyRoster, attendance: Attendance): Promise<Deals> {
  const names = [...roster.members.keys()];
  const deals = await attendance.gather(
    "deal",
    () => ({ members: [...roster.members.values()] }),
    z.strictObject({ seed: DIGEST, dealt: z.array(DEALT).length(names.length) }),
    ({ seed, dealt }): Deal => ({ seed, to: (holder) => dealt[names.indexOf(holder)] }),
  );
  return (dealer) => defined(deals.get(dealer));
}

/** Hands out the shares, and leaves only nodes that all hold each other's, before any mask depends on them. */
async function deliver(deals: Deals, attendance: Attendance): Promise<void> {
  const dealers = attendance.present;
  const holds = await attendance.gather(
    "open",
    (holder) => ({ boxes: dealers.map((from) => ({ from, box: deals(from).to(holder).box })) }),
    OPENED,
    ({ opened }, holder) => {
      const isAsDealt = ({ from, seed, key }: (typeof opened)[number]): boolean =>
        dealers.includes(from) && deals(from).to(holder).seed === seed && deals(from).to(holder).key === key;
      return new Set(opened.filter(isAsDealt).map(({ from }) => from));
    },
  );
  // Nobody can tell a bad dealer from a false complaint, so the node in the most disputes goes first.
  const disputes = (node: string): number =>
    attendance.present.filter((peer) => !holds.get(node)?.has(peer) || !holds.get(peer)?.has(node)).length;
  while (attendance.present.some(disputes)) {
    const worst = leastBy(attendance.present, (node) => -disputes(node));
    attendance.leaveOut(worst, "open", "its shares and its peers' could not be exchanged");
  }
}

/** For each peer, the shares of its seed if it survived, or of its mask key if it did not. */
async function collectShares(
  { roster, deals, peers }: { roster: KeyRoster; deals: Deals; peers: readonly string[] },
  attendance: Attendance,
  verify: Verify,
): Promise<Uint8Array[][]> {
  const survivors = attendance.present;
  const account = roster.survivorsStatement(peers, survivors);
  const signatures = await attendance.gather(
    "confirm",
    () => ({ survivors }),
    z.strictObject({ signature: SIGNATURE }),
    ({ signature }, name) => {
      if (!verify(name, account, toBytes(signature))) throw new PretickError("its signature is invalid");
      return { name, signature };
    },
  );
  const revealed = await attendance.gather(
    "unmask",
    () => ({ signatures: [...signatures.values()] }),
    z.strictObject({ shares: z.array(bytesOf(SHARE_BYTES)).length(peers.length) }),
    ({ shares }, holder) =>
      peers.map((peer, i) => {
        const share = new Uint8Array(toBytes(shares[i]));
        if (digest(share) === deals(peer).to(holder)[survivors.includes(peer) ? "seed" : "key"]) return share;
        throw new PretickError("it revealed a share that it was not dealt");
      }),
  );
  const enough = [...revealed.values()].slice(0, roster.threshold);
  return peers.map((_, i) => enough.map((shares) => shares[i]));
}

/** The coordinator's side of secure aggregation. It learns the survivors' weighted mean and their total weight. */
export async function sumSecurely(round: Round, attendance: Attendance, verify: Verify): Promise<Aggregate> {
  const roster = await collectKeys(round, attendance, verify);
  attendance.quorum = roster.threshold;
  const deals = await collectDeals(roster, attendance);
  await deliver(deals, attendance);

  const peers = attendance.present;
  const sum = new MaskedSum(round, roster.members.size);
  await attendance.gather(
    "update",
    () => ({ peers }),
    z.strictObject({ masked: bytesOf(maskedLength(round)) }),
    ({ masked }) => sum.add(toBytes(masked)),
  );
  const included = attendance.present;

  const shares = await collectShares({ roster, deals, peers }, attendance, verify);
  const maskOf = (node: string): string => defined(roster.members.get(node)).mask;
  for (const [i, peer] of peers.entries()) {
    const secret = await combine(shares[i]).catch(() => undefined);
    const key = secret && !included.includes(peer) ? privateKeyOf(secret) : undefined;
    if (!secret || (key ? publicKeyOf(key) !== maskOf(peer) : digest(secret) !== deals(peer).seed)) {
      attendance.leaveOut(peer, "deal", "its shares do not give its secret");
      throw new RoundFailure(`the masks of ${peer} cannot be removed`);
    }
    // Whoever dropped out would have added these, cancelling those of the survivors.
    if (!key) sum.addMask(secret, -1);
    else for (const node of included) sum.addMask(agree(key, maskOf(node), roster.maskPurpose()), maskSign(peer, node));
  }
  const mean = sum.mean(included.length);
  if (!mean) throw new RoundFailure("the sum is not one of clipped changes: some node sent a false one");
  return { ...mean, included };
}
