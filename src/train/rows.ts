import { PretickError } from "../base/errors.ts";
import { check } from "../formats/checks.ts";

/**
 * A table in time order, row-major. A sample is a row's targets with the features of that row and of those before it in
 * the window. Samples that hold a NaN or an infinity are left out: so NaN targets mark a row with no label, and a row of
 * NaN features marks a break that no window may span.
 */
export interface Rows {
  readonly features: Float32Array;
  readonly targets: Float32Array;
}

/** What a model and its loss take. */
export interface RowLayout {
  /** Rows per sample: the window's length, or 1. */
  readonly rows: number;
  /** Values per row. */
  readonly features: number;
  readonly targets: number;
  /** Values per prediction. */
  readonly outputs: number;
  /** Where each target is a class, counted from 0: how many there are. */
  readonly classes?: number;
  /** Each target is a probability, usually 0 or 1. */
  readonly binary?: boolean;
}

export function countRows({ features, targets }: Rows, layout: Pick<RowLayout, "features" | "targets">): number {
  check(
    features instanceof Float32Array && targets instanceof Float32Array,
    "features and targets must be Float32Arrays",
  );
  const count = features.length / layout.features;
  check(
    Number.isInteger(count) && targets.length === count * layout.targets,
    `a row has ${layout.features} features and ${layout.targets} targets, which does not fit ${features.length} and ${targets.length} values`,
  );
  return count;
}

function isFiniteRow(values: Float32Array, row: number, width: number): boolean {
  for (let i = row * width; i < (row + 1) * width; i++) if (!Number.isFinite(values[i])) return false;
  return true;
}

function checkTargets(targets: Float32Array, row: number, { targets: width, classes, binary }: RowLayout): void {
  for (let i = row * width; i < (row + 1) * width; i++) {
    const target = targets[i];
    if (classes && !(Number.isInteger(target) && target >= 0 && target < classes))
      throw new PretickError(`a target is ${target}, but cross-entropy needs a class from 0 to ${classes - 1}`);
    if (binary && (target < 0 || target > 1))
      throw new PretickError(`a target is ${target}, but cross-entropy needs a probability from 0 to 1`);
  }
}

/** The last row of each usable sample. */
export function samplesIn(rows: Rows, layout: RowLayout): Uint32Array {
  const samples = new Uint32Array(countRows(rows, layout));
  let [found, unbroken] = [0, 0];
  for (let row = 0; row < samples.length; row++) {
    unbroken = isFiniteRow(rows.features, row, layout.features) ? unbroken + 1 : 0;
    if (unbroken < layout.rows || !isFiniteRow(rows.targets, row, layout.targets)) continue;
    checkTargets(rows.targets, row, layout);
    samples[found++] = row;
  }
  return samples.subarray(0, found);
}

/** Copies the sample that ends at `row` to place `slot` of a session's batch. */
export function loadSample(
  batch: Readonly<Record<string, Float32Array>>,
  slot: number,
  rows: Rows,
  row: number,
  layout: RowLayout,
): void {
  const size = layout.rows * layout.features;
  const end = (row + 1) * layout.features;
  batch.rows.set(rows.features.subarray(end - size, end), slot * size);
  for (let i = 0; i < layout.targets; i++)
    batch.targets[slot * layout.targets + i] = rows.targets[row * layout.targets + i];
}
