import { range } from "../../base/lists.ts";
import { BOUNDS, boundsOf, boundsOfSum, hullOf } from "../../passes/fixed-point/bounds.ts";
import { isConstant } from "../../passes/fixed-point/unroll.ts";
import { DELAY, type RegisterSchedule, signed, type Wire, type WireOperand } from "./schedule.ts";

/** A constant with this few signed digits, as every int8 has, multiplies by two levels of adders. */
const MAX_DIGITS = 4;

/** `x` times a power of two or its negative, which costs nothing until it is added. */
interface Term {
  readonly x: WireOperand;
  readonly factor: number;
}

/** The fewest powers of two, with signs, that sum to `value`. The lowest comes first. */
function signedDigits(value: number): number[] {
  const digits = [];
  for (let rest = value, power = 1; rest !== 0; rest /= 2, power *= 2) {
    if (rest % 2 === 0) continue;
    const digit = 2 - (((rest % 4) + 4) % 4);
    digits.push(digit * power);
    rest -= digit;
  }
  return digits;
}

function printTerms(terms: readonly Term[]): string {
  const parts = terms.map(({ x, factor }) => {
    const shift = Math.round(Math.log2(Math.abs(factor)));
    return `${factor < 0 ? "-" : "+"} ${shift > 0 ? `(${signed(x)} <<< ${shift})` : signed(x)}`;
  });
  return parts.sort().join(" ").replace(/^\+ /, "");
}

export function multiply(pipeline: RegisterSchedule, a: WireOperand, b: WireOperand): Wire {
  const bounds = BOUNDS.mul(boundsOf(a), boundsOf(b));
  const product = pipeline.logic(bounds, DELAY.multiplier, [a, b], (x, y) => `${signed(x)} * ${signed(y)}`);
  pipeline.multipliers.add(product);
  return product;
}

/** Only the weight's odd part needs logic, and all the neurons that have it for this input share that. */
function weighted(pipeline: RegisterSchedule, x: WireOperand, weight: number): Term {
  if (isConstant(x)) return { x: x * weight, factor: 1 };
  const factor = Math.abs(signedDigits(weight)[0]) * Math.sign(weight);
  const digits = signedDigits(weight / factor);
  if (digits.length === 1) return { x, factor };
  if (digits.length > MAX_DIGITS) return { x: multiply(pipeline, x, weight / factor), factor };
  const delay = DELAY.carry * Math.ceil(Math.log2(digits.length));
  const print = (now: Wire): string => printTerms(digits.map((digit) => ({ x: now, factor: digit })));
  const product = pipeline.logic(boundsOfSum([x], [weight / factor]), delay, [x], print);
  pipeline.multipliers.add(product);
  return { x: product, factor };
}

function combine(pipeline: RegisterSchedule, terms: readonly Term[], delay: number): Wire {
  const [operands, factors] = [terms.map(({ x }) => x), terms.map(({ factor }) => factor)];
  const print = (...now: WireOperand[]): string => printTerms(now.map((x, i) => ({ x, factor: factors[i] })));
  return pipeline.logic(boundsOfSum(operands, factors), delay, operands, print);
}

/** Σ weight · term, with an adder for each term. The two that are ready first are always added next. */
export function parallelSum(
  pipeline: RegisterSchedule,
  operands: readonly WireOperand[],
  weights: readonly number[],
): WireOperand {
  const readyAt = ({ x }: Term): number => (isConstant(x) ? 0 : x.stage * DELAY.cycle + x.time);
  const terms = operands.flatMap((x, i) => (weights[i] === 0 || x === 0 ? [] : [weighted(pipeline, x, weights[i])]));
  // Terms of like size make the narrowest adders.
  terms.sort((a, b) => readyAt(a) - readyAt(b) || Math.abs(a.factor) - Math.abs(b.factor));
  while (terms.length > 1) {
    const pair = terms.splice(0, 2);
    const sign = pair.every(({ factor }) => factor < 0) ? -1 : 1;
    const common = sign * Math.min(...pair.map(({ factor }) => Math.abs(factor)));
    const reduced = pair.map(({ x, factor }) => ({ x, factor: factor / common }));
    const sum = { x: combine(pipeline, reduced, DELAY.carry), factor: common };
    terms.splice(terms.findLastIndex((term) => readyAt(term) <= readyAt(sum)) + 1, 0, sum);
  }
  const [{ x, factor } = { x: 0, factor: 1 }] = terms;
  return factor === 1 ? x : combine(pipeline, terms, factor < 0 ? DELAY.carry : DELAY.none);
}

/** The same sum, in which each multiplier takes up to `reuse` terms in turn, with their weights from a memory. */
export function sharedSum(
  pipeline: RegisterSchedule,
  operands: readonly WireOperand[],
  weights: readonly number[],
  reuse: number,
): WireOperand {
  const turns = Math.ceil(operands.length / Math.ceil(operands.length / reuse));
  if (turns === 1 || weights.every((weight) => signedDigits(weight).length < 2)) {
    return parallelSum(pipeline, operands, weights);
  }
  pipeline.interval = Math.max(pipeline.interval, turns);
  const { stage } = pipeline.startFor(operands, DELAY.gate);
  const lanes = range(Math.ceil(operands.length / turns)).map((lane) =>
    range(turns).map((turn) => lane * turns + turn),
  );

  // Each lane loads its terms into a shift register, which the layer's other neurons share.
  const queues = lanes.map((lane) =>
    lane.reduceRight<WireOperand>((next, i) => {
      if (i >= operands.length) return next;
      const load = `valid[${stage}] ? ${signed(pipeline.at(operands[i], stage))} : ${signed(next)}`;
      return pipeline.register(hullOf([operands[i], next]), stage + 1, () => load);
    }, 0),
  );
  const counting = (self: Wire): string => `valid[${stage - 1}] ? 0 : ${self.name} + 1`;
  const turn = pipeline.register({ low: 0, high: turns - 1 }, stage, counting);
  const columns = lanes.map((lane) => lane.map((i) => weights[i] ?? 0));
  const products = pipeline.read(columns, turn).map((weight, lane) => multiply(pipeline, queues[lane], weight));
  const partial = parallelSum(pipeline, products, Array(products.length).fill(1));

  const first = pipeline.startFor([partial], DELAY.carry + DELAY.gate).stage;
  const added = signed(pipeline.at(partial, first));
  const accumulating = (self: Wire): string => `(valid[${first}] ? ${signed(0)} : ${signed(self)}) + ${added}`;
  return pipeline.register(boundsOfSum(operands, weights), first + turns, accumulating);
}
