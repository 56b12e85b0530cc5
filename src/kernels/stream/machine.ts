// A stream's entry points.
import type { Machine } from "../../base/machine.ts";
import { BACKGROUND_ENTRIES, DETACHED, ENTRIES, MORE_TO_PREPARE, TICK_STATUS } from "../../runtime/manifest.ts";
import type { Assembler } from "../assembler.ts";
import type { Routine } from "../ir.ts";
import type { Placement } from "../storage.ts";
import {
  assign,
  below,
  both,
  choose,
  confine,
  invoke,
  isZero,
  least,
  nonzero,
  plus,
  type Steps,
  type Word,
  type WordFormula,
} from "./control.ts";
import type { StreamRoutines } from "./routines.ts";
import { StreamScheduler } from "./scheduler.ts";

export interface StreamMachine {
  readonly entries: readonly Routine<Placement>[];
  /** How many rows have come, up to `windowRows`. */
  readonly rows: Word;
  readonly windowRows: number;
  /** The work that every tick needs before it. */
  readonly forEachTick: readonly Routine<Placement>[];
}

const routine = (name: string, ...steps: Steps[]): Routine<Placement> => ({ name, steps: steps.flat() });

/** A row goes into the log when it comes. All other work on it waits for the scheduler, unless a tick needs it. */
export function streamMachine(work: StreamRoutines, assembler: Assembler, machine: Machine): StreamMachine {
  const { control, cursors } = work;
  const { status } = assembler;
  const when = (condition: WordFormula, ...body: Steps[]): Steps => control.times(condition, ...body);
  const scheduler = new StreamScheduler(work, assembler, machine);
  const rows = control.word();
  const windowRows = Math.max(0, ...[...work.logs.values()].map(({ length }) => length));
  const succeeded = isZero(status);
  const trusted = both(1, ...work.guards.map(isZero));

  const catchUp = routine("catch_up", scheduler.catchUp());
  const compute = [
    ...when(isZero(scheduler.prepared), invoke(catchUp)),
    ...scheduler.confine(),
    ...when(succeeded, invoke(work.tick)),
  ];
  const log = [
    ...confine(cursors.logs.limits()),
    ...invoke(work.log),
    ...assign(...cursors.logs.advanced(), [rows, least(plus(rows, 1), windowRows)]),
  ];
  const warming = assign([status, choose(below(rows, windowRows), TICK_STATUS.warming, status)]);
  const windowTick = (): Steps[] => [
    compute,
    log,
    when(both(succeeded, isZero(trusted)), invoke(work.fallback)),
    scheduler.takeRow(succeeded),
    when(nonzero(status), scheduler.spoil()),
    warming,
  ];
  const stateTick = (): Steps[] => [
    compute,
    assign([status, choose(both(succeeded, isZero(trusted)), TICK_STATUS.rejected, status)]),
    scheduler.interrupt(),
    when(succeeded, invoke(work.carry), scheduler.unprepare()),
  ];
  const tick = routine(
    ENTRIES.tick,
    ...(windowRows > 0 ? windowTick() : stateTick()),
    when(nonzero(status), invoke(work.blank)),
  );

  const prepare = routine(ENTRIES.prepare, scheduler.prepare(catchUp));
  const set = work.early.map((early) => [...invoke(early.take), ...when(early.changed, scheduler.takeChange(early))]);
  const more = assign([status, choose(both(succeeded, scheduler.hasMore), MORE_TO_PREPARE, status)]);
  const isDetached = control.word();
  const background = scheduler.inBackground(isDetached);
  const backgroundEntries = background
    ? [
        routine(BACKGROUND_ENTRIES.step, background.step, more, assign([status, choose(isDetached, DETACHED, status)])),
        routine(BACKGROUND_ENTRIES.detached, invoke(work.open?.detachedStep?.compute)),
        routine(BACKGROUND_ENTRIES.keep, background.keep, assign([status, MORE_TO_PREPARE])),
      ]
    : [];
  const entries = [
    tick,
    prepare,
    routine(ENTRIES.prepareStep, scheduler.step(), more),
    routine(ENTRIES.push, ...(windowRows > 0 ? [log, scheduler.takeRow(0), warming] : [invoke(tick)])),
    routine(ENTRIES.set, ...set, scheduler.interrupt()),
    routine(ENTRIES.prepareInBackground, when(isZero(scheduler.prepared), invoke(prepare))),
    routine(ENTRIES.reset, assign([rows, 0]), scheduler.reset(), invoke(work.forget), invoke(work.blank)),
    ...backgroundEntries,
  ];
  return { entries, rows, windowRows, forEachTick: scheduler.forEachTick };
}
