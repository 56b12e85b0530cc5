// The exported `quantize()`, which loads the implementation on first use.
import type { ModelSource } from "../runtime/files.ts";
import type { Quantized, QuantizeOptions } from "./quantize.ts";

/** Makes a model faster with lower precision and fewer units, as far as a budget of error on real data allows. */
export async function quantize(source: ModelSource, options: QuantizeOptions): Promise<Quantized> {
  // Importing the package must not load the compiler.
  return (await import("./quantize.ts")).quantize(source, options);
}
