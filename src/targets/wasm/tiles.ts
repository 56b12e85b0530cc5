// V8 11 (Node 20) forgets the order in which code was written. It rebuilds each block backwards from the uses of its
// values, and in a plain loop over a tile that puts all loads ahead of all arithmetic, which runs out of registers.
// The code here does nothing, and leads it to the written order. Later engines keep that order by themselves.
import type { Code } from "./encoding.ts";
import { access, emptyLoop, get, i32, when } from "./function.ts";
import { op } from "./opcodes.ts";

/** For a loop's body. V8 unrolls only innermost loops, and all copies but the last would be in the wrong order. */
export const KEEP_ROLLED: Code = when(i32(0), emptyLoop);

/** `id` tells the loops of a function apart, so that V8 cannot settle one's test from another's. */
export function inWrittenOrder(loop: Code, sums: readonly Code[], id: number): Code {
  // Addresses this high are never given out, but V8 cannot know that.
  const firstAddressIs = (test: "eq" | "ne", address: number): Code => op(`i32.${test}`, get(0), i32(address));
  return [
    // Separates the loop's last load from what follows, which would otherwise hold back all the loads.
    when(firstAddressIs("ne", -2 * id - 1), loop),
    // The first uses of the sums that V8 meets, and so the order in which it takes them up.
    when(
      firstAddressIs("eq", -2 * id - 2),
      sums.map((sum) => access("v128.store", 0, get(0), sum)),
    ),
  ];
}
