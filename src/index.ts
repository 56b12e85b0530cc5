export { compile } from "./compiler/compile.ts";
export type { CompileOptions } from "./compiler/options.ts";
export type { Design, VerilogReport } from "./fpga/design.ts";
export { buildVerilog } from "./fpga/lazy.ts";
export type { VerilogOptions } from "./fpga/options.ts";
export { quantize } from "./quantize/lazy.ts";
export type { Quantized, QuantizeOptions } from "./quantize/quantize.ts";
export type { QuantizeReport } from "./quantize/report.ts";
export * from "./runtime/index.ts";
