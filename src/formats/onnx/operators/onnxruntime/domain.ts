// The domain com.microsoft, which ONNX Runtime's optimisers and quantizers write.
import { check } from "../../../checks.ts";
import type { Family, Lowering, OperatorCall } from "../../call.ts";

const WAY_ROUND = "compile the model as it was before ONNX Runtime rewrote it";

/** Accepts an integer attribute only at the value that turns its feature off. */
export function requireDefault(call: OperatorCall, name: string, value = 0): void {
  check(call.int(name, value) === value, `attribute "${name}" must be ${value}; ${WAY_ROUND}`);
}

/** These operators gain inputs with no change of version, so any input that a lowering leaves unread is refused. */
function readingAllInputs(lowering: Lowering): Lowering {
  return (ops, call) => {
    const results = lowering(ops, call);
    const [unread] = call.unreadInputs;
    check(unread === undefined, `its input ${unread} is not supported; ${WAY_ROUND}`);
    return results;
  };
}

const qualified = <T>(byName: Readonly<Record<string, T>>, change: (value: T) => T): Record<string, T> =>
  Object.fromEntries(Object.entries(byName).map(([name, value]) => [`com.microsoft.${name}`, change(value)]));

/** Puts a family in the domain. `standard` are operators that ONNX Runtime adds to the standard domain instead. */
export const contributed = ({ title, operators, notes = {} }: Family, standard: Family["operators"] = {}): Family => ({
  title,
  operators: { ...qualified(operators, readingAllInputs), ...standard },
  notes: qualified(notes, (note) => note),
});
