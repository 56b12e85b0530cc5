// Flags that several benchmarks share.
import { Option } from "commander";
import { INSTRUCTION_SETS } from "../src/base/machine.ts";

export const INSTRUCTION_SET = new Option(
  "--instruction-set <name>",
  "Pretick's; by default, the best that this machine has",
).choices(Object.keys(INSTRUCTION_SETS));
