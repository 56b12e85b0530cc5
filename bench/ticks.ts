// Checks a stream's answers, because the speed of a wrong one is worth nothing.
import { range } from "../src/base/lists.ts";
import type { TypedArray } from "../src/base/tensor.ts";
import type { Model } from "../src/index.ts";
import { Agreement } from "../src/measure/agreement.ts";
import type { ReadyStream } from "../src/timing/streams.ts";
import type { ZooModel } from "./models.ts";

const TOLERANCE = { atol: 3e-5, rtol: 3e-5 };

function requireAgreement({ failures, largestError }: Agreement): void {
  if (failures > 0) throw new Error(`${failures} output values are wrong, by up to ${largestError}`);
}

/** The stored runs are consecutive ticks. */
export function checkTicks(model: Model, { runs }: ZooModel): void {
  const stream = model.createStream<TypedArray>();
  const agreement = new Agreement(TOLERANCE);
  const rows = Math.max(1, model.explain().stream?.windowRows ?? 0);
  for (const [i, { inputs, outputs }] of runs.entries()) {
    const stored = (name: string): TypedArray => inputs[model.inputs.findIndex((input) => input.name === name)];
    stream.set(Object.fromEntries(stream.takes.early.map(({ name }) => [name, stored(name)])));
    for (const row of range(rows).slice(i === 0 ? 0 : -1))
      stream.tick(
        Object.fromEntries(
          Object.entries(stream.inputs).map(([name, { length }]) => [
            name,
            stored(name).subarray(row * length, (row + 1) * length),
          ]),
        ),
      );
    for (const [k, { name }] of model.outputs.entries()) agreement.add(stream.outputs[name], outputs[k]);
  }
  requireAgreement(agreement);
}

/** A stream that has been through bursts must go on like a new one that has only its rows. */
export function checkAfterBursts(model: Model, { stream }: ReadyStream): void {
  const fresh = model.createStream<TypedArray>();
  const agreement = new Agreement(TOLERANCE);
  fresh.restore(stream.snapshot());
  for (const _ of range(Math.max(1, model.explain().stream?.windowRows ?? 0))) {
    fresh.tick(stream.inputs);
    stream.tick();
    for (const { name } of model.outputs) agreement.add(stream.outputs[name], fresh.outputs[name]);
  }
  requireAgreement(agreement);
}
