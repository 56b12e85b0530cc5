import { getOrAdd } from "../../base/lists.ts";
import { type Bounds, boundsOf, hullOf } from "../../passes/fixed-point/bounds.ts";
import { type Element, isConstant, varies } from "../../passes/fixed-point/unroll.ts";

/** A net or a register. It holds a sample's value `stage` cycles after the sample came in, from `time` within the cycle. */
export interface Wire extends Bounds {
  readonly name: string;
  readonly stage: number;
  readonly time: number;
}

export type WireOperand = Element<Wire>;

/** In quarters of a cycle. They are estimates for 300 MHz: two carry chains, or one hard multiplier, between registers. */
export const DELAY = { none: 0, gate: 1, carry: 2, memory: 2, multiplier: 4, cycle: 4 } as const;

/** Two's complement where the value can be negative, and unsigned where it cannot. */
export function widthOf({ low, high }: Bounds): number {
  const size = Math.max(high, -low - 1);
  return low >= 0 ? size.toString(2).length : (size > 0 ? size.toString(2).length : 0) + 1;
}

const typeOf = (bounds: Bounds): string => `${bounds.low < 0 ? "signed " : ""}[${widthOf(bounds) - 1}:0]`;

/** Every operand is read as signed, so that Verilog extends each to the result's width with its value kept. */
export function signed(x: WireOperand): string {
  if (!isConstant(x)) return x.low < 0 ? x.name : `$signed({1'b0, ${x.name}})`;
  const literal = `${widthOf(boundsOf(Math.abs(x))) + 1}'sd${Math.abs(x)}`;
  return x < 0 ? `(-${literal})` : literal;
}

interface Stage {
  readonly registers: string[];
  readonly updates: string[];
  readonly logic: string[];
}

/** Places each piece of logic in the first cycle that has time for it, and delays the operands to meet there. */
export class RegisterSchedule {
  readonly multipliers = new Set<Wire>();
  memoryBits = 0;
  /** The fewest cycles from one sample to the next. */
  interval = 1;
  private readonly stages: Stage[] = [];
  private readonly known = new Map<string, Wire>();
  private readonly rom: string;
  private names = 0;

  /** `rom` is the name of the memories' module. */
  constructor(rom: string) {
    this.rom = rom;
  }

  /** Logic that only zero weights read may end later than the result. */
  get depth(): number {
    return this.stages.length;
  }

  /** The first stage in which all the operands are there with `delay` to spare, and from when. */
  startFor(operands: readonly WireOperand[], delay: number): { stage: number; time: number } {
    const wires = operands.filter(varies<Wire>);
    const stage = hullOf([0, ...wires.map((wire) => wire.stage)]).high;
    const time = hullOf([0, ...wires.filter((wire) => wire.stage === stage).map((wire) => wire.time)]).high;
    return time + delay > DELAY.cycle ? { stage: stage + 1, time: 0 } : { stage, time };
  }

  /** The operand as a later stage sees it. */
  at<T extends WireOperand>(x: T, stage: number): T {
    let now: WireOperand = x;
    while (!isConstant(now) && now.stage < stage) {
      const before: Wire = now;
      now = this.register(before, before.stage + 1, () => before.name);
    }
    return now as T;
  }

  logic<T extends WireOperand>(
    bounds: Bounds,
    delay: number,
    operands: readonly T[],
    print: (...now: T[]) => string,
  ): Wire {
    const { stage, time } = this.startFor(operands, delay);
    return this.net(bounds, stage, time + delay, print(...operands.map((operand) => this.at(operand, stage))));
  }

  net(bounds: Bounds, stage: number, time: number, expression: string): Wire {
    return getOrAdd(this.known, `${stage} ${expression}`, () => {
      const name = this.fresh("w");
      this.stage(stage).logic.push(`wire ${typeOf(bounds)} ${name} = ${expression};`);
      return { ...boundsOf(bounds), name, stage, time };
    });
  }

  /** Takes the value of `next`, which is given the register itself, on every clock. */
  register(bounds: Bounds, stage: number, next: (self: Wire) => string): Wire {
    const named = (name: string): Wire => ({ ...boundsOf(bounds), name, stage, time: 0 });
    return getOrAdd(this.known, `${stage} ${typeOf(bounds)} <= ${next(named("self"))}`, () => {
      const self = named(this.fresh("r"));
      this.stage(stage).registers.push(`reg ${typeOf(bounds)} ${self.name};`);
      this.stage(stage).updates.push(`  ${self.name} <= ${next(self)};`);
      return self;
    });
  }

  /** One memory with the columns side by side. Its read is clocked, so that it can be block RAM. */
  read(columns: readonly (readonly number[])[], index: Wire): Wire[] {
    const name = this.fresh("m");
    const stage = index.stage + 1;
    const depth = columns[0].length;
    let width = 0;
    const fields = columns.map((column) => {
      const bounds = hullOf(column);
      width += widthOf(bounds);
      return { column, bounds, bits: widthOf(bounds), first: width - widthOf(bounds) };
    });
    const binary = (value: number, bits: number): string =>
      BigInt.asUintN(bits, BigInt(value)).toString(2).padStart(bits, "0");
    const words = columns[0].map((_, row) => fields.map(({ column, bits }) => binary(column[row], bits)).reverse());
    // Tools limit the length of a literal.
    const pieces =
      words
        .reverse()
        .flat()
        .join("")
        .match(/.{1,384}/g) ?? [];
    const literals = pieces.map((piece) => `${piece.length}'h${BigInt(`0b${piece}`).toString(16)}`);
    this.memoryBits += width * depth;
    this.stage(stage).logic.push(
      `wire [${width - 1}:0] ${name};`,
      `${this.rom} #(.WIDTH(${width}), .DEPTH(${depth}), .ADDRESS(${widthOf(index)}), .CONTENTS({`,
      `  ${literals.join(",\n    ")}`,
      `})) ${name}_rom (.aclk(aclk), .address(${index.name}), .data(${name}));`,
    );
    return fields.map(({ bounds, first, bits }) =>
      this.net(bounds, stage, DELAY.memory, `${name}[${first} +: ${bits}]`),
    );
  }

  print(): string {
    const lines = this.stages.flatMap(({ registers, updates, logic }, stage) => [
      `\n  // Cycle ${stage}`,
      ...registers,
      ...(updates.length > 0 ? ["always @(posedge aclk) begin", ...updates, "end"] : []),
      ...logic,
    ]);
    return lines.join("\n  ").replaceAll("  \n", "\n");
  }

  private fresh(prefix: string): string {
    return `${prefix}${this.names++}`;
  }

  private stage(number: number): Stage {
    this.stages[number] ??= { registers: [], updates: [], logic: [] };
    return this.stages[number];
  }
}
