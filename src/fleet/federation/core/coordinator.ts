import { z } from "zod";
import { PretickError } from "../../../base/errors.ts";
import { total, unique } from "../../../base/lists.ts";
import { type Aggregate, aggregate, checkUpdate, type Update } from "./aggregation.ts";
import { type Absence, Attendance, RoundFailure } from "./attendance.ts";
import { compressedLength, decompress } from "./compression.ts";
import { type Ask, bytesOf, toBytes, type Verify } from "./messages.ts";
import { clipTo, lengthLimit } from "./noise.ts";
import { sumSecurely } from "./secure/coordinator.ts";
import { checkRound, MAX_SECURE_NODES, type Round, type RoundInput } from "./settings.ts";

export type RoundResult = { readonly leftOut: readonly Absence[] } & (
  | ({ readonly ok: true } & Aggregate)
  | { readonly ok: false; readonly reason: string }
);

async function aggregateOpenly(round: Round, attendance: Attendance): Promise<Aggregate> {
  const { settings, size } = round;
  const schema = z.strictObject({ change: bytesOf(compressedLength(settings, size)), weight: z.number() });
  const accept = ({ change, weight }: z.output<typeof schema>): Update => {
    const update = { change: decompress(toBytes(change), settings, size), weight };
    checkUpdate(update, round);
    // A dishonest node skips the clipping and the equal weight that honest ones apply themselves.
    return { change: clipTo(update.change, lengthLimit(round)), weight: settings.noise ? 1 : weight };
  };
  const updates = [...(await attendance.gather("update", () => ({}), schema, accept)).values()];
  const weight = total(updates.map((update) => update.weight));
  return { change: aggregate(updates, settings), weight, included: attendance.present };
}

/** Runs one round among `nodes`. It keeps nothing between rounds, so a restarted coordinator starts a new one. */
export async function runRound(
  input: RoundInput,
  nodes: readonly string[],
  ask: Ask,
  verify?: Verify,
): Promise<RoundResult> {
  const round = checkRound(input);
  const { secure, minNodes } = round.settings;
  if (secure && !verify) throw new PretickError("secure aggregation needs a way to verify the nodes' signatures");
  if (secure && nodes.length > MAX_SECURE_NODES) {
    throw new PretickError(`secure aggregation takes at most ${MAX_SECURE_NODES} nodes a round, not ${nodes.length}`);
  }
  const attendance = new Attendance(unique(nodes).sort(), minNodes, ask);
  try {
    const result = await (secure && verify
      ? sumSecurely(round, attendance, verify)
      : aggregateOpenly(round, attendance));
    return { ok: true, ...result, leftOut: attendance.absences.filter(({ node }) => !result.included.includes(node)) };
  } catch (error) {
    if (!(error instanceof RoundFailure)) throw error;
    return { ok: false, reason: error.message, leftOut: attendance.absences };
  }
}
