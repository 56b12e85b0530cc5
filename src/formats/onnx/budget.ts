// Limits the memory that a file can make the reader allocate.
import type { Ops } from "../../graph/ops.ts";
import { check } from "../checks.ts";

/** The most elements in one table that the reader itself writes out or computes, such as a Range or a list of indices. */
export const MAX_TABLE = 2 ** 22;

/** The most in all of a model's tables, since a few bytes of a file can ask for each. */
export const MAX_TABLES = 2 ** 25;

const spent = new WeakMap<Ops, number>();

/** Counts elements against the model that `ops` builds, before they are allocated. */
export function chargeBudget(ops: Ops, elements: number): void {
  const sum = (spent.get(ops) ?? 0) + elements;
  check(sum <= MAX_TABLES, `the model computes more than ${MAX_TABLES} indices and ranges; store them as initializers`);
  spent.set(ops, sum);
}
