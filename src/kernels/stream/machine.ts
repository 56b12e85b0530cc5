// The state machine of a stream's entry points.
import type { Machine } from "../../base/machine.ts";
import { ENTRIES, TICK_STATUS } from "../../runtime/manifest.ts";
import { cyclesOf, type Routine, type Step } from "../ir.ts";
import type { Placement } from "../storage.ts";
import {
  assign,
  atMost,
  below,
  both,
  choose,
  either,
  invoke,
  isZero,
  least,
  minus,
  most,
  nonzero,
  plus,
  type Word,
  type WordFormula,
} from "./control.ts";
import type { StreamRoutines } from "./routines.ts";
import { overflowsCache, warmWeights } from "./warm.ts";

type Steps = readonly Step<Placement>[];

/** After this many ticks without a burst, open windows that fell behind start to catch up, this many steps at a time. */
const [CALM_TICKS, CATCH_UP_STEPS] = [4, 3];

export interface StreamMachine {
  readonly entries: readonly Routine<Placement>[];
  /** How many rows have come, up to `windowRows`. */
  readonly rows: Word;
  readonly windowRows: number;
}

const routine = (name: string, ...steps: Steps[]): Routine<Placement> => ({ name, steps: steps.flat() });

/** How many times `each` can run in the time of `batch`. */
const breakEven = (batch: Routine<Placement>, each: Routine<Placement>): number =>
  Math.floor(cyclesOf(batch.steps) / Math.max(1, cyclesOf(each.steps)));

/**
 * Decides, at run time, which routines each call of a stream runs.
 *
 * A row goes into the log when it comes, and into the rings and the open windows when the next tick is prepared. A few
 * pending rows are taken in one by one; more, and the rings are refilled in one batch. Open windows that are far behind
 * are set aside: the current window is computed alone, until calm ticks have let them catch up.
 */
export function streamMachine(work: StreamRoutines, status: Word, machine: Machine): StreamMachine {
  const { control, cursors, pending, lag, open } = work;
  const when = (condition: WordFormula, ...body: Steps[]): Steps => control.times(condition, ...body);
  const [rows, prepared, ticked, stale, behind, calm, sink] = Array.from({ length: 7 }, () => control.word());
  const lengths = [...work.logs.values()].map(({ length }) => length);
  const windowRows = Math.max(0, ...lengths);
  const succeeded = isZero(status);
  const trusted = work.guard ? isZero(work.guard) : 1;

  const commit = [...invoke(work.commit), ...assign(...cursors.rings.advanced())];
  const oneByOne = Math.min(breakEven(work.refill, work.advance), ...lengths.map((length) => length - 1));
  const updateRings = [
    assign(
      [stale, either(stale, below(oneByOne, pending))],
      [behind, least(plus(behind, ticked, pending), rows, open?.length ?? 0)],
    ),
    when(stale, invoke(work.refill), assign(...cursors.rings.rewound(), [ticked, 0], [pending, 0])),
    when(ticked, commit),
    control.times(pending, invoke(work.advance), commit, assign([pending, minus(pending, 1)])),
  ].flat();

  const updateOpenWindows = (): Steps => {
    if (!open) return [];
    const affordable = either(
      atMost(behind, Math.max(1, breakEven(open.recompute, open.step))),
      below(rows, windowRows),
    );
    const steps = choose(affordable, behind, choose(below(calm, CALM_TICKS), 0, least(behind, CATCH_UP_STEPS)));
    return [
      control.times(
        steps,
        assign([lag, minus(behind, 1)], [behind, minus(behind, 1)]),
        invoke(open.step),
        assign(...cursors.histories.advanced()),
      ),
      when(isZero(behind), invoke(open.collect)),
      when(nonzero(behind), invoke(open.recompute)),
    ].flat();
  };

  // A bad index spoils what is kept, so after a failure all is computed again until that row has left the window.
  const spoil: [Word, WordFormula][] = [
    [stale, nonzero(status)],
    [behind, choose(succeeded, behind, open?.length ?? 0)],
  ];
  // Users can reach this memory through their arrays' buffer. Whatever they write there must not move a pointer out of it.
  const confine = (limits: readonly [Word, number][]): Steps =>
    assign(...limits.map(([word, limit]): [Word, WordFormula] => [word, most(0, least(word, limit))]));
  const confineAll = confine([
    ...Object.values(cursors).flatMap((own) => own.limits()),
    ...[rows, pending, behind].map((word): [Word, number] => [word, windowRows]),
    [ticked, 1],
    [stale, 1],
  ]);
  const catchUp = routine(
    "catch_up",
    confineAll,
    windowRows > 0 ? updateRings : [],
    updateOpenWindows(),
    invoke(work.prepare),
    assign(...spoil, [ticked, 0], [prepared, succeeded]),
  );
  const compute = [
    ...when(isZero(prepared), invoke(catchUp)),
    ...confine(cursors.rings.limits()),
    ...when(succeeded, invoke(work.tick)),
  ];
  const log = [
    ...confine(cursors.logs.limits()),
    ...invoke(work.log),
    ...assign(...cursors.logs.advanced(), [rows, least(plus(rows, 1), windowRows)], [prepared, 0]),
  ];

  const windowTick = [
    compute,
    log,
    when(both(succeeded, isZero(trusted)), invoke(work.fallback)),
    assign(...spoil, [ticked, trusted], [pending, isZero(trusted)], [calm, least(plus(calm, 1), CALM_TICKS)]),
    assign([status, choose(below(rows, windowRows), TICK_STATUS.warming, status)]),
  ].flat();
  const stateTick = [
    compute,
    assign([status, choose(both(succeeded, isZero(trusted)), TICK_STATUS.rejected, status)]),
    when(succeeded, invoke(work.carry), assign([prepared, 0])),
  ].flat();
  const tick = routine(
    ENTRIES.tick,
    windowRows > 0 ? windowTick : stateTick,
    when(nonzero(status), invoke(work.blank)),
  );
  const windowPush = [
    ...log,
    ...assign(
      [pending, least(plus(pending, 1), windowRows)],
      [calm, 0],
      [status, choose(below(rows, windowRows), TICK_STATUS.warming, 0)],
    ),
  ];

  const everyTick = [work.tick, work.prepare, ...(open ? [open.step] : [])];
  const prepare = routine(
    ENTRIES.prepare,
    // Called again with nothing to do, it only brings the tick's weights back into the cache.
    assign([sink, either(prepared, Number(overflowsCache(everyTick, machine)))]),
    when(isZero(prepared), invoke(catchUp)),
    when(nonzero(sink), warmWeights(work.tick, sink, machine)),
  );
  const set = work.early.map(({ take, changed, affectsRings, affectsOpenWindows }) => [
    ...invoke(take),
    ...when(
      changed,
      assign([prepared, 0]),
      affectsRings ? assign([stale, 1]) : [],
      affectsOpenWindows || affectsRings ? assign([behind, open?.length ?? 0], [calm, 0]) : [],
    ),
  ]);
  const cleared = [rows, prepared, ticked, stale, behind, calm, pending].map((word): [Word, WordFormula] => [word, 0]);
  const entries = [
    tick,
    prepare,
    routine(ENTRIES.prepareStep, invoke(prepare)),
    routine(ENTRIES.push, windowRows > 0 ? windowPush : invoke(tick)),
    routine(ENTRIES.set, ...set),
    routine(ENTRIES.prepareInBackground, when(isZero(prepared), invoke(catchUp))),
    routine(ENTRIES.reset, assign(...cleared), invoke(work.forget), invoke(work.blank)),
  ];
  return { entries, rows, windowRows };
}
