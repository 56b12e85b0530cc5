// Checks on the contents of a model file, whose errors say where the fault is.
import { PretickError } from "../base/errors.ts";
import { formatShape, type Shape, sizeOf } from "../base/tensor.ts";
import { MAX_ELEMENTS } from "../graph/builder.ts";

export const MAX_RANK = 16;

export function refuse(message: string): never {
  throw new PretickError(message);
}

export function check(condition: unknown, message: string): asserts condition {
  if (!condition) refuse(message);
}

/** Passes on a shape that came from the file or the user, once it is safe to compute with. */
export function checkedShape(shape: Shape, limit = MAX_ELEMENTS): Shape {
  if (shape.length > MAX_RANK) refuse(`a tensor of ${shape.length} axes is past the limit of ${MAX_RANK}`);
  if (!shape.every((extent) => Number.isInteger(extent) && extent >= 0))
    refuse(`${formatShape(shape)} is not a valid shape`);
  if (sizeOf(shape.map((extent) => extent || 1)) > limit)
    refuse(`a tensor of shape ${formatShape(shape)} is past the limit of ${limit} elements`);
  return shape;
}

/** Looks up a name that came from the file, and so may be "constructor". */
export function choose<T>(what: string, name: string, choices: Readonly<Record<string, T>>): T {
  if (Object.hasOwn(choices, name)) return choices[name];
  return refuse(`${what} is "${name}", but must be one of ${Object.keys(choices).join(", ")}`);
}

/** Says where a refusal from `action` arose. */
export function at<T>(place: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (error instanceof PretickError) refuse(`${place}: ${error.message}`);
    throw error;
  }
}
