import type { CompileOptions } from "../../src/index.ts";
import type { Example } from "../support/shared.ts";
import { streamOptions } from "../support/ticks.ts";

/** A stream and `predict` have several times a session's code. With PRETICK_WHOLE_ZOO, every model gets them. */
const SMALL = ["cnn_tiny", "dqn", "gbt", "lstm_s", "lstm_step", "mamba2_step", "mlp_295k", "ppo"];

export function optionsFor(name: string, zoo: Example): CompileOptions {
  if (!SMALL.includes(name) && !process.env.PRETICK_WHOLE_ZOO) return {};
  const streams = Object.keys({ ...zoo.window, ...zoo.state }).length > 0;
  return { ...(streams && { ...streamOptions(zoo), resident: true }), predict: true };
}
