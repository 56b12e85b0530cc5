// Checked ways to read a parsed JSON document.
import { refuse } from "../checks.ts";

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

export function find(document: unknown, path: string): unknown {
  return path.split(".").reduce((parent, key) => (isObject(parent) ? parent[key] : undefined), document);
}

export function text(document: unknown, path: string, fallback?: string): string {
  const value = find(document, path) ?? fallback;
  return typeof value === "string" ? value : refuse(`"${path}" is missing, or is not a string`);
}

export function list(document: unknown, path: string, fallback?: unknown[]): unknown[] {
  const value = find(document, path) ?? fallback;
  return Array.isArray(value) ? value : refuse(`"${path}" is missing, or is not a list`);
}

/** Old versions of XGBoost write flags as booleans. */
export const numbers = (document: unknown, path: string, fallback?: number[]): number[] =>
  list(document, path, fallback).map((value) =>
    typeof value === "object" ? refuse(`"${path}" must hold numbers`) : Number(value),
  );

export function number(document: unknown, path: string, fallback?: number): number {
  const value = find(document, path) ?? fallback;
  return typeof value === "number" ? value : refuse(`"${path}" is missing, or is not a number`);
}
