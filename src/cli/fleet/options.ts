import { PretickError } from "../../base/errors.ts";
import type { GateOptions } from "../../edge/internal.ts";
import type { RolloutOptions } from "../../fleet/controller.ts";
import type { FederationOptions } from "../../fleet/federation/coordinator.ts";
import type { SettingsInput } from "../../fleet/federation/core/index.ts";
import type { Training } from "../../fleet/federation/protocol.ts";

/** Times are in microseconds. */
export interface RolloutFlags extends Omit<GateOptions, "p99Micros"> {
  readonly steps?: number[];
  readonly hold?: number;
  readonly timeout?: number;
  readonly minShare?: number;
  readonly p99?: number;
  readonly at?: string;
}

export interface FederationFlags extends RolloutFlags, Partial<Training>, SettingsInput {
  readonly deadline?: number;
  readonly every?: number;
  readonly pause?: number;
}

const millis = (micros: number | undefined): number | undefined => micros && micros / 1000;

function given<Flags, Key extends keyof Flags>(flags: Flags, ...keys: Key[]): Pick<Flags, Key> {
  return Object.fromEntries(keys.flatMap((key) => (flags[key] === undefined ? [] : [[key, flags[key]]]))) as Pick<
    Flags,
    Key
  >;
}

function futureTime(text: string): number {
  const time = /(Z|[+-]\d\d:?\d\d)$/i.test(text) ? Date.parse(text) : Number.NaN;
  if (time > Date.now()) return time;
  throw new PretickError(`--at takes a future time with its zone, such as 2030-01-31T13:30:00Z; not ${text}`);
}

export function rolloutOptions(flags: RolloutFlags): RolloutOptions {
  const { steps, hold, timeout, minShare, p99, at } = flags;
  const gates = given(
    flags,
    "minTicks",
    "maxErrors",
    "maxNonFinite",
    "maxDisagreement",
    "maxRateChange",
    "quality",
    "minBlocks",
    "mustBeat",
  );
  return {
    gates: { ...gates, p99Micros: p99 },
    plan: {
      steps,
      minShare,
      holdMillis: millis(hold),
      timeoutMillis: millis(timeout),
      at: at ? futureTime(at) : undefined,
    },
  };
}

export const federationOptions = (flags: FederationFlags): FederationOptions => ({
  ...rolloutOptions(flags),
  training: given(flags, "rows", "epochs", "learningRate", "proximal", "layers"),
  combining: given(flags, "aggregation", "trim", "bits", "keep", "clip", "noise", "secure", "minNodes"),
  deadlineMillis: millis(flags.deadline),
  pauseMillis: millis(flags.pause),
  everyMillis: millis(flags.every),
});
