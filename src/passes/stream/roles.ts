// Checks a stream's options, and gives each input its role: window, state or early.
import { PretickError, quoted } from "../../base/errors.ts";
import { formatShape, sameShape } from "../../base/tensor.ts";
import type { ModelGraph } from "../../graph/node.ts";
import type { Role } from "../../runtime/manifest.ts";

/** What a stream does with each input. Those that are not named arrive whole with each tick. */
export interface StreamOptions {
  /** Input → the axis along which it slides, one row per tick. */
  readonly window?: Readonly<Record<string, number>>;
  /** Input → the output that feeds it on the next tick. */
  readonly state?: Readonly<Record<string, string>>;
  /** Inputs that are known before the tick. */
  readonly early?: readonly string[];
}

/** The role of each input, or undefined if the options ask for no stream. */
export function rolesOf(model: ModelGraph, options: StreamOptions): Role[] | undefined {
  const [windows, states] = [
    new Map(Object.entries(options.window ?? {})),
    new Map(Object.entries(options.state ?? {})),
  ];
  const early = new Set(options.early);
  const names = model.inputs.map(({ name }) => name);
  const named = [...windows.keys(), ...states.keys(), ...early];
  for (const [i, name] of named.entries()) {
    if (!names.includes(name))
      throw new PretickError(`the model has no input ${quoted([name])} to stream; its inputs are ${quoted(names)}`);
    if (named.indexOf(name) < i)
      throw new PretickError(`input ${quoted([name])} can be only one of window, state and early`);
  }
  if (windows.size > 0 && states.size > 0)
    throw new PretickError(
      "window and state cannot be combined: the state would take in each row once for every window that holds it. " +
        "Export the model for one row at a time and use state alone, or leave the state as an early input",
    );
  if (windows.size + states.size === 0) {
    if (early.size > 0)
      throw new PretickError("early inputs belong to a stream, which needs the option window or state");
    return undefined;
  }
  return model.inputs.map(({ name, dtype, shape }): Role => {
    const axis = windows.get(name);
    const feeder = states.get(name);
    const described = `input ${quoted([name])} is ${dtype} ${formatShape(shape)}`;
    if (axis !== undefined) {
      if (!(shape.at(axis) ?? 0)) throw new PretickError(`${described}, so it has no axis ${axis} to slide along`);
      if (shape.at(axis) === 1)
        throw new PretickError(
          `${described}, so a window along axis ${axis} would hold one row. Is time another axis?`,
        );
      return { kind: "window", axis: axis < 0 ? axis + shape.length : axis };
    }
    if (feeder === undefined) return { kind: early.has(name) ? "early" : "tick" };
    const output = model.outputNames.indexOf(feeder);
    if (output < 0)
      throw new PretickError(
        `the model has no output ${quoted([feeder])} to feed ${quoted([name])}; its outputs are ${quoted(model.outputNames)}`,
      );
    const next = model.outputs[output];
    if (next.dtype !== dtype || !sameShape(next.shape, shape))
      throw new PretickError(
        `${described}, so output ${quoted([feeder])}, ${next.dtype} ${formatShape(next.shape)}, cannot feed it`,
      );
    return { kind: "state", output };
  });
}
