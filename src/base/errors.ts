/** A fault in what the user gave us: a file, an option or an input. Its message names the cause and the remedy. */
export class PretickError extends Error {
  override readonly name = "PretickError";
}

/** Guards an invariant of the compiler itself. A failure is our bug, never the user's. */
export function invariant(condition: unknown, message: string): asserts condition {
  if (!condition) throw new Error(`internal error: ${message}`);
}

/** A value that the caller knows to be there. */
export function defined<T>(value: T | undefined, what = "a value"): T {
  invariant(value !== undefined, `${what} is missing`);
  return value;
}

/** For a message. */
export const quoted = (names: readonly string[]): string => names.map((name) => JSON.stringify(name)).join(", ");
