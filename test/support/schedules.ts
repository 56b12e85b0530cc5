// A stream's answers depend on its rows alone. These compare one that is called in every way with one that only ticks.
import { expect } from "vitest";
import { range } from "../../src/base/lists.ts";
import { isFloat, sizeOf, type TypedArray, zeros } from "../../src/base/tensor.ts";
import { type Manifest, MORE_TO_PREPARE, type TensorInfo } from "../../src/runtime/manifest.ts";
import type { Model } from "../../src/runtime/model.ts";
import type { Random } from "./random.ts";

/** Far more steps than any of the tests' models needs. */
const MOST_STEPS = 1_000_000;

/** A NaN equals any other: its sign and payload mean nothing. */
export function expectSameBitsOnAnySchedule(model: Model, random: Random, rows: number): void {
  const plain = model.createStream<TypedArray>();
  let stream = model.createStream<TypedArray>();
  const windowRows = model.explain().stream?.windowRows ?? 0;
  const calls: string[] = [];
  const draw = (inputs: readonly TensorInfo[]) =>
    Object.fromEntries(
      inputs.map(({ name, dtype, dims }) => [name, (isFloat(dtype) ? random.floats(dims) : zeros(dtype, dims)).data]),
    );
  const fail = (what: string) => expect.fail(`${what}, after ${calls.slice(-120).join(" ")}`);

  function compare(row: number) {
    for (const { name } of model.outputs) {
      const [ours, theirs] = [stream.outputs[name], plain.outputs[name]];
      const at = Array.from(ours as Float32Array).findIndex((value, i) => !Object.is(value, theirs[i]));
      if (at >= 0) fail(`at row ${row}, ${name}[${at}] is ${ours[at]}, and ${theirs[at]} with ticks alone`);
    }
  }

  let early = draw(plain.takes.early);
  const preparations: Record<string, () => void> = {
    prepare: () => stream.prepare(),
    background: () => stream.prepareInBackground(),
    steps() {
      const count = random.int(1, random.pick([1, 3, 10, 60, 400]));
      calls.push(`${count}`);
      for (const _ of range(count)) stream.prepareStep();
    },
    allSteps() {
      for (let steps = 0; stream.prepareStep(); steps++) if (steps > MOST_STEPS) fail("prepareStep() does not end");
      if (stream.prepareStep()) fail("prepareStep() has more to do after it has ended");
    },
  };
  const interruptions: Record<string, () => void> = {
    setSame: () => stream.set(early),
    setOther() {
      early = { ...early, ...draw(plain.takes.early.filter(() => random.chance(0.7))) };
      for (const each of [plain, stream]) each.set(early);
    },
    restore() {
      const snapshot = stream.snapshot();
      if (random.chance()) stream = model.createStream();
      stream.restore(snapshot);
    },
  };
  const call = (actions: typeof preparations, name = random.pick(Object.keys(actions))) => {
    calls.push(name);
    actions[name]();
  };

  for (const each of [plain, stream]) each.set(early);
  for (let row = 0; row < rows; ) {
    // A stretch of rows at one pace, so that the stream falls far behind, and gets far ahead.
    const length = random.pick([1, 1, 2, 3, 5, 10, 20, windowRows + random.int(-1, 3)]);
    const [pushed, prepared] = [random.pick([0, 0, 0.5, 1]), random.pick([0, 0.2, 0.7, 1])];
    const interrupted = random.pick([0, 0, 0, 0.15]);
    const habit = random.pick([undefined, "steps", ...Object.keys(preparations)]);
    for (let left = length; left > 0; left--, row++) {
      const values = draw(plain.takes.tick);
      const first = random.pick(Object.values(values));
      if (first instanceof Float32Array && random.chance(0.2 / (windowRows + 10))) first[0] = Number.NaN;
      // A user may write the row before preparing, or after it.
      if (random.chance()) for (const name in values) stream.inputs[name].set(values[name] as never);
      while (random.chance(interrupted)) {
        if (random.chance()) call(preparations);
        call(interruptions);
      }
      if (random.chance(prepared)) call(preparations, habit);
      const method = left > 1 && random.chance(pushed) ? "push" : "tick";
      calls.push(method);
      const status = plain.tick(values);
      if (stream[method](values) !== status) fail(`at row ${row}, the status is not ${status}`);
      if (method === "push" || status !== "ready") continue;
      compare(row);
      if (left > 1 || random.chance()) continue;
      // Preparing leaves the answer as it is.
      call(preparations);
      compare(row);
    }
  }
}

/** The same in C, for `runUnderSanitizer`, on a stream of float32 tensors. `eachRow` is more C, which may read `row`. */
export function scheduleInC({ stream, threads }: Manifest, rows: number, eachRow = ""): string {
  if (!stream) throw new Error("the model is not a stream");
  const write = (isEarly: boolean) =>
    stream.inputs
      .filter(({ role }) => (role.kind === "early") === isEarly)
      .map(
        ({ offset, dims }) => `for (int i = 0; i < ${sizeOf(dims)}; i++)
          ((float *)(plain + ${offset}))[i] = ((float *)(stream + ${offset}))[i] = rand() % 2001 / 1000.0f - 1;`,
      )
      .join("\n");
  const set = `${write(true)} pretick_set(weights, plain), pretick_set(weights, stream);`;
  const differs = stream.outputs.map(
    ({ offset, dims }) => `memcmp(plain + ${offset}, stream + ${offset}, ${4 * sizeOf(dims)})`,
  );
  return `char *plain = block(${stream.memoryBytes}), *stream = block(${stream.memoryBytes});
    srand(1);
    pretick_reset(weights, plain), pretick_reset(weights, stream);
    ${set}
    for (int row = 0, burst = 0; row < ${rows}; row++) {
      ${eachRow}
      if (burst == 0) {
        burst = 1 + rand() % (int[]){1, 1, 1, 2, 3, 3, 10, ${stream.report.windowRows + 5}}[rand() % 8];
        for (int calls = rand() % 3; calls > 0; calls--) {
          int choice = rand() % 16;
          if (choice < 2) pretick_prepare(weights, stream);
          else if (choice < 8) pretick_prepare_in_background(weights, stream);
          else if (choice < 13) for (int steps = 1 << rand() % 7; steps > 0; steps--) pretick_prepare_step(weights, stream);
          else if (choice < 15) while (pretick_prepare_step(weights, stream) == ${MORE_TO_PREPARE});
          else { ${set} }
        }
      }
      ${write(false)}
      int isPushed = --burst > 0 && rand() % 4;
      int status = isPushed ? pretick_push(weights, stream) : pretick_tick(weights, stream);
      if (status != pretick_tick(weights, plain) || (!isPushed && status == 0 && (${differs.join(" || ")}))) {
        fprintf(stderr, "row %d has another answer than with ticks alone\\n", row);
        exit(1);
      }
    }
    ${threads > 1 ? "pretick_settle(plain), pretick_settle(stream);" : ""}
    free(plain), free(stream);`;
}
