import { readdirSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { translate } from "../../src/compiler/translate.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import type { ModelGraph, Node } from "../../src/graph/node.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { compileGraph, differences, runCompiled } from "../support/compiled.ts";
import { forSeeds, Random } from "../support/random.ts";
import { GraphMaker, randomStreamModel } from "../support/random-graph.ts";
import { scheduleInC } from "../support/schedules.ts";
import { runUnderSanitizer } from "../support/standalone.ts";

/** Large enough to be worth sharing out, with odd sizes. */
function heavyGraph(
  random: Random,
  layers = range(4).map(() => random.pick(["rowwise", "causalConvolution", "scan", "attention", "norm", "branches"])),
): ModelGraph {
  const maker = new GraphMaker(random);
  const { ops } = maker;
  maker.extent = () => random.pick([64, 75, 96, 131]);
  const scan = (x: Node) => {
    const width = maker.extent();
    const [w, r] = [x.shape[1], width].map((depth) => maker.weights([depth, width], depth ** -0.5));
    return ops.scan(x.shape[0], [ops.full("float32", [width], 0)], [x], ({ states, rows }) => {
      const next = [ops.apply("tanh", ops.add(ops.matmul(rows[0], w), ops.matmul(states[0], r)))];
      return { states: next, rows: next };
    }).rows[0];
  };
  const branches = (x: Node) => ops.concat([maker.layers.rowwise(x), maker.layers.rowwise(x)], 1);
  const build: GraphMaker["layers"] = { ...maker.layers, scan, branches };
  const x = ops.input("x", "float32", [random.pick([61, 80]), maker.extent()]);
  return {
    inputs: [x],
    outputs: [layers.reduce((y, name) => build[name](y), maker.layers.rowwise(x))],
    outputNames: ["y"],
  };
}

const PIPELINE = ["causalConvolution", "scan", "scan", "branches"];

describe("with threads", () => {
  it("random graphs agree with the interpreter, and give the bits of one thread on every run", () =>
    forSeeds(6, async (random) => {
      const graph = heavyGraph(random);
      const x = random.floats(graph.inputs[0].shape);
      const model = await compileGraph(graph, { threads: random.int(2, 3) });
      const session = model.createSession();
      const first = session.run({ x: x.data }).y.slice();
      expect(
        differences([{ ...model.outputs[0], data: first }], interpret(graph, [x]), { atol: 3e-5, rtol: 3e-5 }),
      ).toEqual([]);
      expect((await runCompiled(graph, [x]))[0].data).toEqual(first);
      for (const _ of range(100)) {
        session.inputs.x.reverse();
        session.run();
        expect(session.run({ x: x.data }).y.every((value, i) => value === first[i])).toBe(true);
      }
      model.dispose();
    }));

  it("sessions and streams pass ThreadSanitizer, and a stream has the same bits on any schedule", () => {
    const options = { machine: hostMachine(), threads: 3, window: { x: 0 } };
    const translation = translate(heavyGraph(new Random(1), PIPELINE), options);
    expect(translation.sources[0].match(/run_job\(&/g)?.length).toBeGreaterThan(1);
    expect(translation.sources[0]).toContain("do_pretick_background_detached, guarded_");
    // Every third row comes while the other thread works on its copies.
    const eachRow = `if (row % 18 == 0) pretick_run(weights, memory);
      if (row % 3 == 0) pretick_prepare_in_background(weights, stream);
      while (row % 3 == 0 && pool.background_memory && !pool.detached) sched_yield();`;
    const calls = `pretick_start_threads((int32_t[]){0, 0}, 2, 0);
      pretick_start_threads((int32_t[]){1, 1}, 2, 0);
      ${scheduleInC(translation.manifest, 200, eachRow)}`;
    runUnderSanitizer("thread", translation, calls);
    runUnderSanitizer("address", translation, calls);
  });

  it("streams of random graphs do too", () =>
    forSeeds(2, (random) => {
      const { graph, options } = randomStreamModel(random);
      const translation = translate(graph, { ...options, machine: hostMachine(), threads: 2 });
      const start = translation.manifest.threads > 1 ? "pretick_start_threads((int32_t[]){0}, 0, 0);" : "";
      runUnderSanitizer("thread", translation, start + scheduleInC(translation.manifest, 1000));
    }));

  it("idle threads go to sleep, and end with their model", async () => {
    const threads = () => readdirSync("/proc/self/task");
    const before = threads();
    const model = await compileGraph(heavyGraph(new Random(1), PIPELINE), { threads: 2 });
    model.createSession().run();
    const started = threads().filter((id) => !before.includes(id));
    expect(started.length).toBeGreaterThan(0);
    const isAsleep = (id: string) => /^State:\s+S/m.test(readFileSync(`/proc/self/task/${id}/status`, "utf8"));
    while (!started.every(isAsleep)) await setTimeout(10);
    model.dispose();
    while (started.every((id) => threads().includes(id))) await setTimeout(10);
  });
});
