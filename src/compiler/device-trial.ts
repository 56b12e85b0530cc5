// Plans the test of a new device: a session, a stream and a block all answer one series, as the interpreter does on the CPU.
import { PretickError } from "../base/errors.ts";
import { leastBy, range, total, unique } from "../base/lists.ts";
import { seededUniform } from "../base/random.ts";
import { isFloat, sizeOf, type Tensor, tensorOf, zeros } from "../base/tensor.ts";
import { offsetsOf } from "../graph/index-map.ts";
import { interpret } from "../graph/interpreter.ts";
import type { Graph } from "../graph/node.ts";
import { allNodes } from "../graph/work.ts";
import type { Runner, Transfer } from "../kernels/ir.ts";
import { BLOCK_ENTRIES, ENTRIES, type Manifest, type Role } from "../runtime/manifest.ts";
import type { TrialStep } from "../targets/cuda/trial.ts";

/** The answers that are checked, beside a block's last. The gap makes a stream catch up after a burst. */
const CHECKED = [0, 1, 6];
/** Of an output's greatest magnitude. Rounding to integers can turn a last bit into a whole level. */
const TOLERANCE = { floats: 1e-3, integers: 5e-2 };
/** Inputs of both signs; positive ones, for a model that takes their logarithms; and zeros, which are valid categories. */
const DRAWS: readonly ((uniform: number) => number)[] = [(u) => 4 * u - 2, (u) => u + 0.5, () => 0];

/** A seeded series for each input, and the model's answers to some of it. */
class Probe {
  readonly answers = new Map<number, Tensor[]>();
  readonly #graph: Graph;
  readonly #roles: readonly Role[];
  readonly #draw: (typeof DRAWS)[number];
  readonly #window: number;

  constructor(graph: Graph, roles: readonly Role[], window: number, draw: (typeof DRAWS)[number]) {
    this.#graph = graph;
    this.#roles = roles;
    this.#window = window;
    this.#draw = draw;
  }

  /** The values that an input has in a row of the series. Integers may be indices, so they are zeros. */
  row(input: number, row: number): Tensor {
    const { dtype, shape } = this.#graph.inputs[input];
    const role = this.#roles[input];
    const dims = role.kind === "window" ? shape.with(role.axis, 1) : shape;
    if (!isFloat(dtype)) return zeros(dtype, dims);
    const uniform = seededUniform(input + this.#roles.length * (role.kind === "early" ? 0 : Math.max(0, row)));
    return tensorOf(
      dtype,
      dims,
      range(sizeOf(dims)).map(() => this.#draw(uniform())),
    );
  }

  /** The whole inputs that give an answer. */
  inputsFor(answer: number): Tensor[] {
    const newest = answer + this.#window - 1;
    return this.#graph.inputs.map(({ dtype, shape }, i) => {
      const role = this.#roles[i];
      if (role.kind === "state") return answer > 0 ? this.answer(answer - 1)[role.output] : zeros(dtype, shape);
      if (role.kind !== "window") return this.row(i, newest);
      const whole = zeros(dtype, shape);
      const length = shape[role.axis];
      const inner = sizeOf(shape.slice(role.axis + 1));
      const places = offsetsOf([sizeOf(shape.slice(0, role.axis)), inner], [length * inner, 1]);
      for (const step of range(length)) {
        const { data } = this.row(i, newest - length + 1 + step);
        for (const [k, place] of places.entries()) whole.data[place + step * inner] = data[k];
      }
      return whole;
    });
  }

  answer(answer: number): Tensor[] {
    if (!this.answers.has(answer)) this.answers.set(answer, interpret(this.#graph, this.inputsFor(answer)));
    return this.answers.get(answer) as Tensor[];
  }
}

const floatsOf = ({ dtype, data }: Tensor): number[] => (isFloat(dtype) ? Array.from(data as Float64Array) : []);

/** The first kind of input to which all answers are finite, or else that with the fewest that are not. */
function probeFor(graph: Graph, roles: readonly Role[], window: number, checked: readonly number[]): Probe {
  const tried: { probe: Probe; faults: number }[] = [];
  let refusal = "";
  for (const draw of DRAWS) {
    const probe = new Probe(graph, roles, window, draw);
    try {
      const values = checked.flatMap((answer) => probe.answer(answer)).map(floatsOf);
      const faults = total(values.map((own) => own.filter((value) => !Number.isFinite(value)).length));
      if (faults === 0) return probe;
      tried.push({ probe, faults });
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      refusal = error.message;
    }
  }
  if (tried.length > 0) return leastBy(tried, ({ faults }) => faults).probe;
  throw new PretickError(
    `a GPU is tested on made-up inputs before it is used, and this model refuses them: ${refusal}`,
  );
}

export function trialOf(graph: Graph, manifest: Manifest, transfers: readonly Transfer[], block?: Runner): TrialStep[] {
  const { stream } = manifest;
  const roles = graph.inputs.map((_, i): Role => stream?.inputs[i].role ?? { kind: "tick" });
  const lead = Math.max(0, (stream?.report.windowRows ?? 0) - 1);
  const checked = unique([...CHECKED, ...(block ? [block.rows - 1] : [])]);
  const probe = probeFor(graph, roles, lead + 1, checked);
  const rounds = [...allNodes(graph)].some((node) => node.op === "contract" && node.bytes);
  const tolerances = graph.outputs.map((_, i) => {
    const values = checked.flatMap((answer) => floatsOf(probe.answer(answer)[i])).filter(Number.isFinite);
    return (
      TOLERANCE[rounds ? "integers" : "floats"] * values.reduce((most, value) => Math.max(most, Math.abs(value)), 0)
    );
  });

  const call = (name: string): TrialStep => ({
    kind: "call",
    entry: transfers.findIndex(({ entry }) => entry === name),
  });
  const write = (offset: number, { data }: Tensor): TrialStep => ({ kind: "write", offset, values: data });
  const expect = (answer: number, offsets: readonly number[]): TrialStep[] =>
    probe.answer(answer).flatMap(({ dtype, data }, i) =>
      // Such a level can change a class.
      rounds && !isFloat(dtype) ? [] : { kind: "expect", offset: offsets[i], values: data, tolerance: tolerances[i] },
    );
  const offsetsIn = (ports: readonly { readonly offset: number }[]): number[] => ports.map(({ offset }) => offset);
  const withRole = (...kinds: Role["kind"][]): number[] =>
    range(roles.length).filter((i) => kinds.includes(roles[i].kind));

  const inSession = CHECKED.flatMap((answer) => [
    ...probe.inputsFor(answer).map((values, i) => write(manifest.inputs[i].offset, values)),
    call(ENTRIES.run),
    ...expect(answer, offsetsIn(manifest.outputs)),
  ]);
  const inStream = ({ inputs, outputs }: NonNullable<typeof stream>): TrialStep[] => [
    call(ENTRIES.reset),
    ...withRole("early").map((i) => write(inputs[i].offset, probe.row(i, 0))),
    call(ENTRIES.set),
    ...range(lead + Math.max(...CHECKED) + 1).flatMap((row) => [
      ...(row === lead + 1 ? [call(ENTRIES.prepare)] : []),
      ...withRole("window", "tick").map((i) => write(inputs[i].offset, probe.row(i, row))),
      ...(CHECKED.includes(row - lead)
        ? [call(ENTRIES.tick), ...expect(row - lead, offsetsIn(outputs))]
        : [call(ENTRIES.push)]),
    ]),
  ];
  const inBlock = ({ rows, inputs, outputs }: Runner): TrialStep[] => {
    const pushes = Math.ceil(lead / rows);
    const rowsFrom = (first: number): TrialStep[] =>
      withRole("window", "tick").flatMap((i) =>
        range(rows)
          // No answer reads a row before the first.
          .filter((row) => first + row >= 0)
          .map((row) => write(inputs[i].offset + row * inputs[i].bytes, probe.row(i, first + row))),
      );
    const placesOf = (answer: number): number[] => outputs.map(({ offset, bytes }) => offset + answer * bytes);
    return [
      ...withRole("early").map((i) => write(inputs[i].offset, probe.row(i, 0))),
      call(BLOCK_ENTRIES.set),
      ...range(pushes).flatMap((i) => [...rowsFrom(lead - (pushes - i) * rows), call(BLOCK_ENTRIES.push)]),
      ...rowsFrom(lead),
      call(BLOCK_ENTRIES.answer),
      ...checked.flatMap((answer) => (answer < rows ? expect(answer, placesOf(answer)) : [])),
    ];
  };
  return [...inSession, ...(stream ? inStream(stream) : []), ...(block ? inBlock(block) : [])];
}
