// Prints the testbench, its vectors and its Makefile.
import type { FixedPoint, FixedRow } from "../../passes/fixed-point/lower.ts";
import { busWidth } from "../../passes/fixed-point/ports.ts";
import { BANNER, type Circuit } from "./module.ts";

/** An answer's overflow flag is the first hex digit of its line. */
export const FLAG_DIGIT = { bits: 4 };

/** One line for each row of integers, as `$readmemh` reads it. */
export function printVectors(ports: readonly { readonly bits: number }[], rows: readonly FixedRow[]): string {
  const hex = (value: number, bits: number): string =>
    BigInt.asUintN(bits, BigInt(value))
      .toString(16)
      .padStart(bits / 4, "0");
  const line = (row: FixedRow): string =>
    ports
      .flatMap(({ bits }, i) => row[i].map((value) => hex(value, bits)))
      .reverse()
      .join("");
  return `// ${BANNER}\n${rows.map(line).join("\n")}\n`;
}

export const printBench = (name: string, design: FixedPoint, circuit: Circuit, vectors: number): string =>
  `// ${BANNER}. Checks ${name}_axis against the interpreter's answers, and prints PASS or FAIL.
\`timescale 1ns / 1ps
/* verilator lint_off WIDTH */

module ${name}_tb;
  localparam VECTORS = ${vectors}, LATENCY = ${circuit.latency}, INTERVAL = ${circuit.interval};
  localparam IN = ${busWidth(design.inputs)}, OUT = ${busWidth(design.outputs)};
  // The vectors go through once in each pass, and one pass is cut short by a reset.
  localparam FULL_RATE = 0, STALLING = 1, INTERRUPTED = 2, AFTER_RESET = 3, DONE = 4;
  // Long enough for the queue of answers to fill.
  localparam STALL = 4 * LATENCY + 8 * INTERVAL;

  reg [IN-1:0] inputs [0:VECTORS-1];
  reg [OUT+${FLAG_DIGIT.bits - 1}:0] outputs [0:VECTORS-1];
  integer sent_at [0:VECTORS-1];
  initial $readmemh("${name}_inputs.hex", inputs);
  initial $readmemh("${name}_outputs.hex", outputs);

  reg aclk = 0, aresetn = 0, s_valid = 0, m_ready = 0, was_stalled = 0, was_refused = 0, failed = 0;
  reg [IN-1:0] s_data = 0;
  reg [31:0] noise = 1;
  wire [OUT-1:0] m_data;
  wire s_ready, m_valid, m_overflow;
  integer cycle = 0, idle = 0, pass = FULL_RATE, sent = 0, received = 0, latency = 0, interval = 0;

  always #5 aclk = !aclk;

  ${name}_axis dut (
    .aclk(aclk), .aresetn(aresetn),
    .s_axis_tdata(s_data), .s_axis_tvalid(s_valid), .s_axis_tready(s_ready),
    .m_axis_tdata(m_data), .m_axis_tuser(m_overflow), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready)
  );

  task check(input holds, input [8*48-1:0] fault);
    if (holds !== 1 && !failed) begin
      $display("FAIL: %0s (pass %0d, vector %0d, cycle %0d)", fault, pass, received, cycle);
      failed = 1;
      $finish;
    end
  endtask

  always @(posedge aclk) begin
    cycle = cycle + 1;
    idle = idle + 1;
    noise = noise * 1664525 + 1013904223;
    if (!aresetn) begin
      check(!m_valid && !s_ready, "a transfer is offered during reset");
      aresetn <= 1;
    end else begin
      check(idle < 8 * STALL, "no answer comes");
      check(m_valid || !was_stalled, "an answer was withdrawn");
      if (m_valid) begin
        check(received < sent, "an answer has no sample");
        check(m_data === outputs[received][OUT-1:0], "an answer is wrong");
        check(m_overflow === outputs[received][OUT], "an overflow flag is wrong");
      end
      if (m_valid && m_ready) begin
        if (pass == FULL_RATE) latency = cycle - sent_at[received];
        check(latency == LATENCY, "the latency is not as stated");
        received = received + 1;
        idle = 0;
      end
      if (s_valid && s_ready) begin
        sent_at[sent] = cycle;
        if (pass == FULL_RATE && sent > 0) interval = cycle - sent_at[sent-1];
        check(sent == 0 || interval == INTERVAL, "the interval is not as stated");
        sent = sent + 1;
      end
      was_stalled = m_valid && !m_ready;
      was_refused = s_valid && !s_ready;

      // The reset comes with samples in the pipeline and an answer waiting.
      if (pass == INTERRUPTED ? was_stalled : received == VECTORS && idle > LATENCY) begin
        aresetn <= pass != INTERRUPTED;
        {sent, received, was_stalled, was_refused} = 0;
        pass = pass + 1;
        s_valid <= 0;
      end else if (!was_refused) begin
        // Between samples, the bus carries another one.
        if (sent < VECTORS && (pass != STALLING || noise[31:30] != 0)) {s_valid, s_data} <= {1'b1, inputs[sent]};
        else {s_valid, s_data} <= {1'b0, inputs[noise[29:14] % VECTORS]};
      end
      m_ready <= pass == FULL_RATE || (pass != INTERRUPTED && cycle / STALL % 3 != 0 && noise[28:27] != 0);
      if (pass == DONE && !failed) begin
        $display("PASS: %0d vectors, latency %0d, interval %0d", VECTORS, latency, interval);
        $finish;
      end
    end
  end
endmodule
`;

/** The simulation is short, so its C++ is compiled for the least compiling time. */
export const printMakefile = (name: string): string => `# ${BANNER}.
# make test simulates with Verilator 5. make synth counts cells with Yosys, for AMD UltraScale+ by default.
SYNTH ?= synth_xilinx -family xcup -flatten -noiopad -noclkbuf

test: ${name}_sim/V${name}_tb
\t${name}_sim/V${name}_tb | tee ${name}_sim/log
\t@grep -q '^PASS' ${name}_sim/log

${name}_sim/V${name}_tb: ${name}_tb.v ${name}_axis.v
\tverilator --binary --Mdir ${name}_sim --top-module ${name}_tb -MAKEFLAGS "-s VM_PARALLEL_BUILDS=0 OPT_FAST=-O0 OPT_GLOBAL=-O0" $^

synth: ${name}_axis.v
\tyosys -q -p 'read_verilog -defer $<; $(SYNTH) -top ${name}_axis; tee -q -o ${name}_cells.json stat -json'
\t@cat ${name}_cells.json

.PHONY: test synth
`;
