import { onTestFinished, vi } from "vitest";
import { DraftLengthPolicy } from "../../src/generate/decoding/draft-length.ts";
import { Random } from "../support/random.ts";

/** The policy goes by the clock, and may find that no draft pays. So a test of drafts draws their lengths instead. */
export function draftAtRandom(longest = 15) {
  const random = new Random(1);
  const spy = vi
    .spyOn(DraftLengthPolicy.prototype, "choose")
    .mockImplementation(({ most }) => Math.min(most, random.int(0, longest)));
  onTestFinished(() => spy.mockRestore());
}
