import { generateKeyPairSync, sign, verify } from "node:crypto";
import { getOrAdd } from "../../src/base/lists.ts";
import {
  type Ask,
  Participant,
  type ParticipantOptions,
  type RoundStep,
  runRound,
  type SettingsInput,
  type Update,
} from "../../src/fleet/federation/core/index.ts";
import type { Random } from "../support/random.ts";

const keys = new Map<string, ReturnType<typeof newKeys>>();
const newKeys = () => generateKeyPairSync("ed25519");

export const identity = (name: string) => ({
  sign: (message: Uint8Array) => sign(null, message, getOrAdd(keys, name, newKeys).privateKey),
  verify: (node: string, message: Uint8Array, signature: Uint8Array) =>
    verify(null, message, getOrAdd(keys, node, newKeys).publicKey, signature),
});

export const randomUpdates = (random: Random, nodes: number, size: number): Update[] =>
  Array.from({ length: nodes }, () => ({
    change: random.floats([size], 0.1).data as Float32Array,
    weight: random.int(1, 5000),
  }));

export const largestGap = (a: ArrayLike<number>, b: ArrayLike<number>) =>
  Array.from(a).reduce((gap, value, i) => Math.max(gap, Math.abs(value - b[i])), a.length === b.length ? 0 : Infinity);

// biome-ignore lint/suspicious/noExplicitAny: the tests reach into messages to damage them
export type Message = any;
/** Changes a message on its way. A reply that becomes undefined never arrives. */
type Meddle = (message: Message, step: RoundStep, node: string) => unknown;

export interface Faults {
  request?: Meddle;
  reply?: Meddle;
  options?: (node: string) => Partial<ParticipantOptions>;
}

const overWire = (message: unknown) => (message === undefined ? undefined : JSON.parse(JSON.stringify(message)));

/** Nodes n0, n1, ... with one update each, and a round among them through JSON. */
export function fleetOf(settings: SettingsInput, updates: readonly Update[], faults: Faults = {}) {
  const round = { id: "round 1", settings, size: updates[0].change.length };
  const nodes = new Map(
    updates.map((update, i) => {
      const name = `n${i}`;
      const options = { name, train: async () => update, ...identity(name), ...faults.options?.(name) };
      return [name, new Participant(round, options)];
    }),
  );
  const ask: Ask = async (step, requests) => {
    const replies = new Map();
    for (const [node, sent] of requests) {
      const request = faults.request ? faults.request(overWire(sent), step, node) : overWire(sent);
      const answer = overWire(await nodes.get(node)?.answer(step, request));
      const reply = faults.reply ? faults.reply(answer, step, node) : answer;
      if (reply !== undefined) replies.set(node, reply);
    }
    return replies;
  };
  return { nodes, run: () => runRound(round, [...nodes.keys()], ask, identity("").verify) };
}

export async function succeed(...args: Parameters<typeof fleetOf>) {
  const result = await fleetOf(...args).run();
  if (!result.ok) throw new Error(`${result.reason}: ${JSON.stringify(result.leftOut)}`);
  return result;
}
