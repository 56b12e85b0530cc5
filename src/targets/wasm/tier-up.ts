// An engine first compiles a function quickly and badly, and optimizes it only once it has run for long enough: for a
// small kernel, after thousands of ticks. V8 measures that by charging each return with the size of the code before it,
// whether that code ran or not. So every function skips its body when its first address is null, and `tierUpRoutine` calls each
// in that way until it is optimized. Other engines count calls, which this serves as well.
import type { Code, DefinedFunction } from "./encoding.ts";
import { call, get, i32, Locals, when } from "./function.ts";

/** The highest `--wasm-tiering-budget` of any V8 so far is 13 million bytes. */
const BUDGET = 2 ** 24;
/** One return is charged with a quarter of the budget at most. */
const FEWEST_CALLS = 8;
/** The least code that the baseline compiler makes for a function. */
const FRAME_BYTES = 64;

export const skippable = (body: Code): Code => when(get(0), body);

/** Makes the engine optimize `functions`, which are numbered from `first` on. */
export function tierUpRoutine(functions: readonly DefinedFunction[], first: number): DefinedFunction {
  const frame = new Locals(0);
  const callUntilOptimized = ({ parameters, body }: DefinedFunction, i: number): Code =>
    frame.repeat(
      FEWEST_CALLS + Math.ceil(BUDGET / (FRAME_BYTES + body.length)),
      call(first + i, ...parameters.map(() => i32(0))),
    );
  return frame.finish(functions.map(callUntilOptimized));
}
