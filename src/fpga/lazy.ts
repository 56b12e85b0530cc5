// The exported `buildVerilog()`, which loads the implementation on first use.
import type { ModelSource } from "../runtime/files.ts";
import type { Design } from "./design.ts";
import type { VerilogOptions } from "./options.ts";

/** Turns a feed-forward network or a tree ensemble into a pipelined fixed-point circuit for an FPGA. */
export async function buildVerilog(source: ModelSource, options?: VerilogOptions): Promise<Design> {
  // Importing the package must not load the compiler.
  return (await import("./design.ts")).buildVerilog(source, options);
}
