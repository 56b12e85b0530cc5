// The routines that advance the open windows of a recurrence, and give the results of the one that ends next.
import { defined } from "../../base/errors.ts";
import type { Node } from "../../graph/node.ts";
import type { Handover } from "../../passes/stream/cut.ts";
import type { OpenWindows, Stretch } from "../../passes/stream/open-windows.ts";
import { BLOCK, type OpenState } from "../../passes/stream/scan-steps.ts";
import { placementIn } from "../lower.ts";
import { whole } from "../slots.ts";
import { movedBy, type Placement } from "../storage.ts";
import type { Control, Word } from "./control.ts";
import { type DetachedWork, lowerDetached } from "./detached.ts";
import { oneOf, type StreamLowering, type Work } from "./lowering.ts";
import { OpenBlocks } from "./open-blocks.ts";
import { copyTo, targetAt } from "./ring-buffer.ts";

export interface OpenRoutines {
  readonly blocks: OpenBlocks;
  /** Gives one window its first state. */
  readonly begin: Work;
  /** Computes one step of a block, and then makes it the block's state. */
  readonly step: Work;
  readonly keepStep: Work;
  /** The same for a background thread, if there can be one. */
  readonly detachedStep: DetachedWork | undefined;
  /** Each gives the results of the window that ends next: by reading them off its block, or from the rings alone. */
  readonly collect: Work;
  readonly recompute: Work;
  /** So do these, by copying its states out of a block that is behind, and then taking the missing steps. */
  readonly isolate: Work;
  readonly stretches: readonly { readonly steps: number; readonly work: Work }[];
  /** For the results that have a row for each step: where they lie for the window that `blocks` aims at. */
  readonly histories: ReadonlyMap<Node, Placement>;
}

/** `ringRows` says where the rings' rows lay some rows ago. */
export function lowerOpenWindows(
  { length, states, tables, results, stretches }: OpenWindows,
  lowering: StreamLowering,
  control: Control,
  ringRows: (rowsAgo: Word) => ReadonlyMap<Node, Placement>,
): OpenRoutines {
  const { assembler, places } = lowering;
  const blocks = new OpenBlocks(control, length);
  const stacks = states.map(({ initial }) => lowering.stackOf(initial.dtype, blocks.slots, initial.shape));
  const ofBlock = stacks.map((all) => movedBy(all, blocks.block, BLOCK * all.steps[0]));
  for (const [i, { input }] of states.entries()) places.set(input, ofBlock[i]);
  const wholeTables = new Map(tables.map(({ input, value }) => [value, defined(places.get(input))]));
  const placeTables = (own: readonly Handover[], row: Word): void => {
    for (const { input, value } of own) places.set(input, movedBy(defined(wholeTables.get(value)), row));
  };
  placeTables(tables, blocks.step);
  // A block's other windows write before and after their own rows, so each history has a margin.
  const histories = results.flatMap(({ input, row }) =>
    row
      ? { input, row, all: lowering.stackOf(input.dtype, blocks.slots, input.shape.with(0, length + 2 * (BLOCK - 1))) }
      : [],
  );
  const historiesOf = (window: Word): Map<Node, Placement> =>
    new Map(histories.map(({ input, all }) => [input, { ...oneOf(all, window), offset: (BLOCK - 1) * all.steps[1] }]));

  /** Lowers a step, and returns what copies its states and rows to `targets`. */
  const lowerStep = (values: readonly Node[], targets: readonly Placement[]): (() => void) => {
    const computed = lowering.lower(values, [], ringRows(blocks.rowsAgo));
    return () => {
      for (const [i, value] of values.entries()) copyTo(assembler, computed[i], value, targets[i], value.origin);
    };
  };
  const begin = lowering.routine("begin_window", () =>
    lowering.lower(
      states.map(({ initial }) => initial),
      states.map(({ initial }, i) => targetAt(initial, oneOf(stacks[i], blocks.beginner))),
      ringRows(blocks.rowsAgo),
    ),
  );
  const diagonals = histories.map(({ all }): Placement => {
    const [perWindow, perRow, ...steps] = all.steps;
    const first = movedBy(movedBy(all, blocks.block, BLOCK * perWindow), blocks.step, perRow);
    return { ...first, steps: [perWindow + perRow, ...steps] };
  });
  const [stepped, steppedTo] = [
    [...states.map(({ next }) => next), ...histories.map(({ row }) => row)],
    [...ofBlock, ...diagonals],
  ];
  let keep = (): void => {};
  const step = lowering.routine("step_block", () => {
    keep = lowerStep(stepped, steppedTo);
  });
  const keepStep = lowering.routine("keep_step", keep);

  const detachedStep =
    assembler.threads > 1
      ? lowerDetached("detached_step", lowering, stepped, steppedTo, ringRows(blocks.rowsAgo))
      : undefined;

  const nearest = historiesOf(blocks.nearest);
  const targets = results.map(({ input }) => {
    const history = nearest.get(input);
    return history ? targetAt(input, history) : whole(assembler.slot(input.dtype, input.shape));
  });
  const recompute = lowering.routine("recompute", () =>
    lowering.lower(
      results.map(({ cold }) => cold),
      targets,
    ),
  );
  for (const [i, { input }] of results.entries()) places.set(input, placementIn(targets[i].slot));

  // A lone window steps where its results belong.
  const resultOf = (state: OpenState): Node | undefined => results.find((result) => result.state === state)?.input;
  const isolated = states.map((state) => {
    const result = resultOf(state);
    const all = result ? undefined : lowering.stackOf(state.initial.dtype, 1, state.initial.shape);
    return all ? { ...all, steps: all.steps.slice(1) } : defined(places.get(defined(result)));
  });
  const copyOut = (name: string, isWanted: (state: OpenState) => unknown): Work =>
    lowering.routine(name, () => {
      for (const [i, state] of states.entries())
        if (isWanted(state))
          copyTo(assembler, oneOf(stacks[i], blocks.nearest), state.initial, isolated[i], state.next.origin);
    });
  const rowsAlone = histories.map(({ all }) => movedBy(oneOf(all, blocks.nearest), blocks.age));
  const lowerStretch = (stretch: Stretch): Work => {
    for (const [i, { input }] of stretch.states.entries()) places.set(input, isolated[i]);
    placeTables(stretch.tables, blocks.age);
    const values = [...stretch.states.map(({ next }) => next), ...stretch.rows];
    return lowering.routine(`step_window_by_${stretch.steps}`, () => lowerStep(values, [...isolated, ...rowsAlone])());
  };
  return {
    blocks,
    begin,
    step,
    keepStep,
    detachedStep,
    recompute,
    collect: copyOut("collect", resultOf),
    isolate: copyOut("isolate_window", () => true),
    stretches: stretches.map((stretch) => ({ steps: stretch.steps, work: lowerStretch(stretch) })),
    histories: historiesOf(blocks.aimed),
  };
}
