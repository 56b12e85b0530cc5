import { PretickError } from "../../base/errors.ts";
import { total } from "../../base/lists.ts";
import type { Scorer } from "../../market/pipeline/scorer.ts";
import type { Checks } from "./release.ts";

/** Of how much the scores vary. Another instruction set may round a quantized input to the next level. */
const TOLERANCE = 0.02;

export function scoreRows(scorer: Scorer, rows: Checks["rows"]): Checks["scores"] {
  scorer.reset();
  return rows.map((row) => {
    scorer.take(Float64Array.from(row));
    return scorer.answer() === "ready" && Number.isFinite(scorer.score) ? scorer.score : null;
  });
}

/** Refuses a model that does not give, on this machine, the scores that it gave where it was built. */
export function checkVectors(scorer: Scorer, { rows, scores }: Checks): void {
  const finite = scores.filter((score) => score !== null);
  const mean = total(finite) / finite.length;
  const spread = Math.sqrt(total(finite.map((score) => (score - mean) ** 2)) / finite.length);
  for (const [i, found] of scoreRows(scorer, rows).entries()) {
    const expected = scores[i];
    const agrees =
      found === null || expected === null
        ? found === expected
        : Math.abs(found - expected) <= TOLERANCE * spread + 1e-5 * Math.abs(expected) + 1e-9;
    if (!agrees) throw new PretickError(`it fails its test vectors: row ${i + 1} gives ${found}, not ${expected}`);
  }
  scorer.reset();
}
