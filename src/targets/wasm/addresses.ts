import { getOrAdd } from "../../base/lists.ts";
import { bytesPer } from "../../base/tensor.ts";
import type { Address, Pointer, Value } from "../../kernels/ir.ts";
import type { Code } from "./encoding.ts";
import { get, i32, type Locals, set, stepped } from "./function.ts";
import { op } from "./opcodes.ts";

/** An index, and how many bytes one step of it moves. */
type Move = readonly [index: Value, bytes: number];

interface OpenLoop {
  readonly counter: Value;
  /** The locals that move with the counter, by what they point to. */
  readonly cursors: Map<string, number>;
  readonly before: Code[];
  readonly afterEachPass: Code[];
}

/** Turns the addresses of a kernel into pointers that its loops advance, since engines leave multiplications in place. */
export class Addresses {
  private readonly frame: Locals;
  private readonly pointers: readonly Pointer[];
  private readonly indexOf: (value: Value) => Code;
  private readonly loops: OpenLoop[] = [];

  constructor(frame: Locals, pointers: readonly Pointer[], indexOf: (value: Value) => Code) {
    this.frame = frame;
    this.pointers = pointers;
    this.indexOf = indexOf;
  }

  /** Prints a loop's body, and returns it with the code that starts and advances its pointers. */
  inLoop(counter: Value, print: () => Code): { before: Code; pass: Code } {
    const loop: OpenLoop = { counter, cursors: new Map(), before: [], afterEachPass: [] };
    this.loops.push(loop);
    const body = print();
    this.loops.pop();
    return { before: loop.before, pass: [body, loop.afterEachPass] };
  }

  /** An address as an operand, and the offset that goes into the instruction. */
  locate({ pointer, offset, terms }: Address): [base: Code, offset: number] {
    const size = bytesPer(this.pointers[pointer].dtype);
    // An instruction's offset is unsigned and does not wrap, so its operand must never pass below 0.
    const immediate = offset >= 0 && terms.every(([, step]) => step >= 0) ? offset * size : 0;
    const moves = terms.map(([index, step]): Move => [index, step * size]);
    return [this.base(pointer, offset * size - immediate, moves), immediate];
  }

  /** An address as one operand. */
  whole(address: Address): Code {
    const [base, offset] = this.locate(address);
    return op("i32.add", base, i32(offset));
  }

  /** How many bytes `count` elements at an address take. */
  bytesAt({ pointer }: Address, count: Value): Code {
    return op("i32.mul", this.indexOf(count), i32(bytesPer(this.pointers[pointer].dtype)));
  }

  private base(pointer: number, bias: number, moves: readonly Move[]): Code {
    if (moves.length === 0) return bias === 0 ? get(pointer) : op("i32.add", get(pointer), i32(bias));
    // Values are numbered in order of definition, so all the other indices exist before the newest does.
    const [[newest, bytes], ...older] = moves.toSorted(([a], [b]) => b.id - a.id);
    const loop = this.loops.find(({ counter }) => counter === newest);
    if (!loop) return stepped(this.base(pointer, bias, older), [[this.indexOf(newest), bytes]]);
    const key = [pointer, bias, bytes, ...older.map(([{ id }, step]) => `${id}*${step}`)].join();
    const cursor = getOrAdd(loop.cursors, key, () => {
      const local = this.frame.declare("i32");
      loop.before.push(set(local, this.base(pointer, bias, older)));
      loop.afterEachPass.push(set(local, op("i32.add", get(local), i32(bytes))));
      return local;
    });
    return get(cursor);
  }
}
