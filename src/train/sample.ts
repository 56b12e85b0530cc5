// Builds the graph that maps one training sample's rows to a prediction.
import { quoted } from "../base/errors.ts";
import { range, total } from "../base/lists.ts";
import { sizeOf } from "../base/tensor.ts";
import { check } from "../formats/checks.ts";
import type { Graph, ModelGraph, Node } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { rolesOf } from "../passes/stream/roles.ts";
import type { Role } from "../runtime/manifest.ts";
import type { TrainerSettings } from "./options.ts";

function usualWindow({ inputs }: ModelGraph): Record<string, number> {
  const slides = inputs.length === 1 && inputs[0].shape.length >= 3 && inputs[0].shape[1] > 1;
  return slides ? { [inputs[0].name]: 1 } : {};
}

function chooseOutput({ outputNames }: ModelGraph, { output, state = {} }: TrainerSettings): number {
  const names = outputNames.filter((name) => !Object.values(state).includes(name));
  const chosen = output ?? (names.length === 1 ? names[0] : undefined);
  check(chosen !== undefined && names.includes(chosen), `name the output to train: one of ${quoted(names)}`);
  return outputNames.indexOf(chosen);
}

/**
 * The model as a function of consecutive rows of a table, [rows, features], to its answer at the last of them.
 * A row holds what a stream takes at one tick: each input in turn, with one row of a window and none of a state.
 */
export function sampleGraph(model: ModelGraph, settings: TrainerSettings): Graph {
  const { state, window = state ? {} : usualWindow(model) } = settings;
  const output = chooseOutput(model, settings);
  check(model.outputs[output].dtype === "float32", `the output "${model.outputNames[output]}" must be float32`);
  const roles: readonly (Role | undefined)[] = rolesOf(model, { window, state }) ?? [];
  const ports = model.inputs.map((input, i) => {
    const role = roles[i];
    const axis = role?.kind === "window" ? role.axis : undefined;
    const length = axis === undefined ? 1 : input.shape[axis];
    const next = role?.kind === "state" ? role.output : undefined;
    return { input, axis, length, next, width: next === undefined ? sizeOf(input.shape) / length : 0 };
  });
  const states = ports.filter(({ next }) => next !== undefined);
  const ticks = states.length > 0 ? settings.unroll : 1;
  const longest = Math.max(1, ...ports.map(({ length }) => length));
  const features = total(ports.map(({ width }) => width));
  check(features > 0, "the model has no input for features");

  const ops = new Ops();
  // A model has a window or a state, never both.
  const rows = ops.input("rows", "float32", [ticks * longest, features]);
  const windows = ops.reshape(rows, [ticks, longest, features]);
  const initial = states.map(({ input }) => ops.full(input.dtype, input.shape, 0));
  const results = ops.scan(ticks, initial, [windows], (now) => {
    const args = ports.map((port, i): Node => {
      const { input, axis, length, width } = port;
      if (port.next !== undefined) return now.states[states.indexOf(port)];
      const first = total(range(i).map((k) => ports[k].width));
      const own = ops.cast(
        ops.slice(ops.slice(now.rows[0], 0, longest - length, length), 1, first, width),
        input.dtype,
      );
      return axis === undefined
        ? ops.reshape(own, input.shape)
        : ops.moveAxis(ops.reshape(own, [length, ...input.shape.toSpliced(axis, 1)]), 0, axis);
    });
    const outputs = ops.inline(model, args);
    return { states: states.map(({ next }) => outputs[next as number]), rows: [outputs[output]] };
  });
  return { inputs: [rows], outputs: [ops.at(results.rows[0], 0, ticks - 1)] };
}
