// What a fleet asks of a node, and what the node reports back.
import type { Moment } from "../hot/protocol.ts";
import type { ReleaseFiles, Verified } from "../release/release.ts";
import type { Gates, Judgement } from "../trial/gates.ts";

/** The time that a rollout's present stage has. */
export interface StageLimit {
  /** Its start and its end by the controller's clock, in milliseconds since 1970. The start also names it. */
  readonly since: number;
  readonly until: number;
  /** When the node last saw that it had not begun, by `performance.now()`. That holds whatever the wall clocks say. */
  readonly begunAfter?: number;
}

/** A release that the fleet would like a pipeline to run. The node decides. */
export interface DesiredRelease extends Verified {
  /** Names the rollout. A node that has refused it does not try it again. */
  readonly attempt: number;
  readonly gates: Gates;
  /** Whether it may leave the shadow, and when. */
  readonly live: boolean;
  readonly moment?: Moment;
  /** The rollout is over, and this is the fleet's release. */
  readonly settled: boolean;
  /** While the rollout is under way. Once that time has run out, the node leaves it. */
  readonly limit?: StageLimit;
  /** Given the release that is running, so that only the difference need be sent. */
  fetch(running: (Verified & ReleaseFiles) | undefined): Promise<ReleaseFiles>;
}

export const PHASES = ["fetching", "shadow", "live", "done"] as const;

export interface UpdateProgress extends Judgement {
  readonly attempt: number;
  readonly phase: (typeof PHASES)[number];
}
