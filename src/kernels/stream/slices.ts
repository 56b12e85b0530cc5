// Cuts a routine into slices of about equal length, so that it can be put down between any two.
import { range } from "../../base/lists.ts";
import type { Assembler } from "../assembler.ts";
import { cyclesOf, type Repeat, type Step } from "../ir.ts";
import type { Placement } from "../storage.ts";
import type { Steps } from "./control.ts";

/** Longer routines get longer slices, to keep the code small. */
const MOST_SLICES = 48;
/** A step up to this many slices long stays whole. */
const TOLERANCE = 1.5;

/** The same steps for `count` passes of a scan, from pass `start` on. */
function stretchOf(step: Extract<Step<Placement>, { kind: "repeat" }>, start: number, count: number): Step<Placement> {
  const repeat: Repeat = { count };
  const moved = (placement: Placement): Placement => ({
    ...placement,
    offset: placement.repeats.reduce(
      (offset, [own, stride]) => offset + (own === step.repeat ? start * stride : 0),
      placement.offset,
    ),
    repeats: placement.repeats.map(([own, stride]) => [own === step.repeat ? repeat : own, stride]),
  });
  const copy = (inner: Step<Placement>): Step<Placement> =>
    inner.kind === "call"
      ? { ...inner, args: inner.args.map(moved) }
      : inner.kind === "repeat"
        ? { ...inner, body: inner.body.map(copy) }
        : inner;
  return { kind: "repeat", repeat, body: step.body.map(copy) };
}

function piecesOf(step: Step<Placement>, budget: number, assembler: Assembler): Steps {
  const cycles = cyclesOf([step]);
  if (cycles <= TOLERANCE * budget) return [step];
  const count = Math.round(cycles / budget);
  if (step.kind === "call") return assembler.split(step, count) ?? assembler.split(step, 2) ?? [step];
  if (step.kind !== "repeat" || step.limit) return [step];
  const passes = Math.ceil(step.repeat.count / count);
  return range(Math.ceil(step.repeat.count / passes)).map((i) =>
    stretchOf(step, i * passes, Math.min(passes, step.repeat.count - i * passes)),
  );
}

/** `least` is in estimated cycles. */
export function slicesOf(steps: Steps, least: number, assembler: Assembler): Steps[] {
  const budget = Math.max(least, cyclesOf(steps) / MOST_SLICES);
  const slices: Step<Placement>[][] = [[]];
  let filled = 0;
  for (const piece of steps.flatMap((step) => piecesOf(step, budget, assembler))) {
    const cycles = cyclesOf([piece]);
    if (filled > 0 && filled + cycles / 2 > budget) {
      slices.push([]);
      filled = 0;
    }
    slices[slices.length - 1].push(piece);
    filled += cycles;
  }
  return slices;
}
