// The test that a GPU must pass before it answers: a list of inputs to write, entries to call, and outputs to expect.
import { roundUp } from "../../base/lists.ts";
import { rawBytes, type TypedArray } from "../../base/tensor.ts";

export type TrialStep =
  | { readonly kind: "write"; readonly offset: number; readonly values: TypedArray }
  /** By its place among the transfers. */
  | { readonly kind: "call"; readonly entry: number }
  /** Only floats have a tolerance. */
  | { readonly kind: "expect"; readonly offset: number; readonly values: TypedArray; readonly tolerance: number };

const KINDS = ["end", "write", "call", "expect"] as const;
/** Each step is five float64, and then its values. */
const HEAD_BYTES = 40;

export function encodeTrial(steps: readonly TrialStep[]): Uint8Array {
  const parts = steps.flatMap((step) => {
    const values = "values" in step ? step.values : new Uint8Array();
    const floatBytes = values instanceof Float32Array || values instanceof Float64Array ? values.BYTES_PER_ELEMENT : 0;
    const { byteLength } = values;
    const head = [KINDS.indexOf(step.kind), "entry" in step ? step.entry : step.offset, byteLength, floatBytes];
    const tolerance = "tolerance" in step ? step.tolerance : 0;
    return [Float64Array.of(...head, tolerance), values, new Uint8Array(roundUp(byteLength, 8) - byteLength)];
  });
  return Buffer.concat([...parts.map(rawBytes), new Uint8Array(HEAD_BYTES)]);
}

/** After a status below 0, as when a block asks for its rows to be answered one by one, the outputs are no answer. */
export const RUN_TRIAL = `struct trial_step { double kind, place, bytes, float_bytes, tolerance; char values[]; };
enum { ${KINDS.map((kind) => `TRIAL_${kind.toUpperCase()}`).join(", ")} };

static int agrees(const struct trial_step *step, const char *found) {
  if (!step->float_bytes) return !memcmp(step->values, found, step->bytes);
  for (int64_t at = 0; at < step->bytes; at += step->float_bytes) {
    double a = step->float_bytes == 4 ? *(const float *)(step->values + at) : *(const double *)(step->values + at);
    double b = step->float_bytes == 4 ? *(const float *)(found + at) : *(const double *)(found + at);
    if (!(a == b || fabs(a - b) <= step->tolerance || (a != a && b != b))) return 0;
  }
  return 1;
}

static int32_t run_trial(struct model *model, const char *steps) {
  char *memory = calloc(1, MEMORY_BYTES[SESSION] + MEMORY_BYTES[BLOCK] + MEMORY_BYTES[STREAM]);
  int32_t fault = memory ? 0 : GPU_NO_MEMORY, status = 0, may_decline = 0;
  for (const struct trial_step *step; !fault && (step = (const void *)steps)->kind != TRIAL_END; steps = step->values + ((int64_t)step->bytes + 7) / 8 * 8) {
    int64_t place = step->place;
    if (step->kind == TRIAL_WRITE) memcpy(memory + place, step->values, step->bytes);
    if (step->kind == TRIAL_CALL) status = call(model, memory, place, 1), may_decline = TRANSFERS[place].memory == BLOCK;
    if (status > 0) fault = status >= GPU_NO_DRIVER ? status : GPU_MISMATCH;
    else if (step->kind == TRIAL_EXPECT && !(status && may_decline) && !agrees(step, memory + place)) fault = GPU_MISMATCH;
  }
  close_stream(model, memory);
  free(memory);
  return fault;
}`;
