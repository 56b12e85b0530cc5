import { getOrAdd } from "../../base/lists.ts";
import type { Address, Arm, Carried, Expression, Kernel, Statement, Value } from "../../kernels/ir.ts";
import { Addresses } from "./addresses.ts";
import type { Code } from "./encoding.ts";
import { access, branch, copyBytes, get, type Locals, repeatWhile, set } from "./function.ts";
import { op } from "./opcodes.ts";
import { conversion, loadScalar, scalarLiteral, scalarOperation, scalarType, storeScalar } from "./scalars.ts";
import { inWrittenOrder, KEEP_ROLLED } from "./tiles.ts";
import { shiftAll, shuffle, storeVector, vectorLiteral, vectorOperation } from "./vectors.ts";

type Loop = Extract<Statement, { kind: "loop" }>;

const indicesOf = ({ terms }: Address): Value[] => terms.map(([index]) => index);

/** The values that these statements read in any other way than by splatting them. */
function readAsTheyAre(statements: readonly Statement[]): Value[] {
  const threaded = (carried: readonly Carried[]): Value[] => carried.flatMap(({ initial, next }) => [initial, next]);
  const inArm = ({ body, results }: Arm): Value[] => [...results, ...readAsTheyAre(body)];
  return statements.flatMap((statement) => {
    switch (statement.kind) {
      case "prefetch":
        return [];
      case "store":
        return [statement.value, ...indicesOf(statement.address)];
      case "move":
        return [statement.count, ...indicesOf(statement.to), ...indicesOf(statement.from)];
      case "loop": {
        const { count, carried, body } = statement;
        return [...(typeof count === "number" ? [] : [count]), ...threaded(carried), ...readAsTheyAre(body)];
      }
      case "while": {
        const { carried, test, condition, body } = statement;
        return [condition, ...threaded(carried), ...readAsTheyAre([...test, ...body])];
      }
      case "branch":
        return [statement.condition, ...inArm(statement.whenTrue), ...inArm(statement.whenFalse)];
      default: {
        const { expression } = statement;
        if (expression.kind === "load") return indicesOf(expression.address);
        return expression.kind === "apply" && expression.instruction !== "splat" ? expression.args : [];
      }
    }
  });
}

/** Gives each value a local, and leaves it to the engine to find registers for them. */
class KernelPrinter {
  /** Vector constants take several instructions to build, so they are built once, ahead of all loops. */
  readonly constants: Code[] = [];
  private readonly frame: Locals;
  private readonly relaxed: boolean;
  private readonly addresses: Addresses;
  private readonly readAsItIs: ReadonlySet<Value>;
  private readonly locals = new Map<Value, number>();
  private readonly definitions = new Map<Value, Expression>();

  constructor(frame: Locals, kernel: Kernel, relaxed: boolean) {
    this.frame = frame;
    this.relaxed = relaxed;
    this.addresses = new Addresses(frame, kernel.pointers, (index) => this.asIndex(index));
    this.readAsItIs = new Set(readAsTheyAre(kernel.body));
  }

  print(statements: readonly Statement[]): Code {
    return statements.map((statement) => {
      switch (statement.kind) {
        case "define":
          return this.define(statement.value, statement.expression);
        case "prefetch":
          return [];
        case "store": {
          const { address, value, lanes } = statement;
          const place = this.addresses.locate(address);
          return value.vector
            ? storeVector(...place, this.read(value), lanes)
            : storeScalar(value.dtype, ...place, this.read(value));
        }
        case "move": {
          const { to, from, count } = statement;
          return copyBytes(this.addresses.whole(to), this.addresses.whole(from), this.addresses.bytesAt(to, count));
        }
        case "branch": {
          const { condition, results, whenTrue, whenFalse } = statement;
          const printArm = (arm: Arm): Code => [this.print(arm.body), this.assign(results, arm.results)];
          return branch(this.read(condition), printArm(whenTrue), printArm(whenFalse));
        }
        case "while": {
          const { carried, test, condition, body } = statement;
          return [
            this.carry(carried, "initial"),
            repeatWhile([this.print(test), this.read(condition)], [this.print(body), this.carry(carried, "next")]),
          ];
        }
        default:
          return this.loop(statement);
      }
    });
  }

  /** Through the stack, so that all change at once. */
  private assign(targets: readonly Value[], sources: readonly Value[]): Code {
    return [sources.map((source) => this.read(source)), targets.toReversed().map((target) => this.write(target, []))];
  }

  private carry(carried: readonly Carried[], source: "initial" | "next"): Code {
    return this.assign(
      carried.map(({ value }) => value),
      carried.map((one) => one[source]),
    );
  }

  private loop({ counter, count, carried, body }: Loop): Code {
    const sums = carried.filter(({ value }) => value.vector).map(({ value }) => this.read(value));
    const counted = op("i64.add", this.read(counter), scalarLiteral("int64", 1));
    const { before, pass } = this.addresses.inLoop(counter, () => [
      sums.length > 0 ? KEEP_ROLLED : [],
      this.print(body),
      this.carry(carried, "next"),
      this.write(counter, counted),
    ]);
    const loop = this.frame.repeat(typeof count === "number" ? count : { atRunTime: this.asIndex(count) }, pass);
    return [
      this.carry(carried, "initial"),
      this.write(counter, scalarLiteral("int64", 0)),
      before,
      sums.length > 0 ? inWrittenOrder(loop, sums, counter.id) : loop,
    ];
  }

  private define(value: Value, expression: Expression): Code {
    this.definitions.set(value, expression);
    if (expression.kind === "literal") return [];
    const scalar = this.splatted(value);
    const source = scalar && this.definitions.get(scalar);
    if (source?.kind !== "literal") return this.write(value, this.evaluate(value, expression));
    const assignment = this.write(value, vectorLiteral(value.dtype, source.value));
    if (Object.is(source.value, 0)) return assignment;
    this.constants.push(assignment);
    return [];
  }

  private evaluate(value: Value, expression: Exclude<Expression, { kind: "literal" }>): Code {
    switch (expression.kind) {
      case "load": {
        const [base, offset] = this.addresses.locate(expression.address);
        if (this.isLoadedSplatted(value)) return access("v128.load32_splat", offset, base);
        return value.vector ? access("v128.load", offset, base) : loadScalar(value.dtype, base, offset);
      }
      case "shuffle":
        return shuffle(this.read(expression.a), this.read(expression.b), expression.picks);
      case "apply": {
        const { instruction, args } = expression;
        const from = args[0].dtype;
        const to = value.dtype;
        const operands = args.map((arg) => this.read(arg));
        if (instruction === "splat" && this.isLoadedSplatted(args[0])) return operands[0];
        if (instruction === "shl" || instruction === "shr") {
          const count = this.splatted(args[1]);
          if (count && !this.isLoadedSplatted(count)) return shiftAll(instruction, operands[0], this.read(count));
        }
        if (value.vector || args[0].vector) return vectorOperation(instruction, from, to, operands, this.relaxed);
        if (instruction !== "fma" || from !== "float32" || !this.relaxed)
          return scalarOperation(instruction, from, to, operands);
        // There is no scalar form, and a result must not depend on whether it was computed in a vector.
        const vectors = operands.map((operand) => vectorOperation("splat", from, to, [operand], true));
        return vectorOperation("firstLane", from, to, [vectorOperation("fma", from, to, vectors, true)], true);
      }
    }
  }

  /** The scalar in all the lanes of `value`, if it is a splat. */
  private splatted(value: Value): Value | undefined {
    const definition = this.definitions.get(value);
    return definition?.kind === "apply" && definition.instruction === "splat" ? definition.args[0] : undefined;
  }

  /** A scalar that is only ever splatted is loaded straight into all lanes. */
  private isLoadedSplatted(value: Value): boolean {
    const fillsLane = value.dtype === "float32" || value.dtype === "int32";
    return !value.vector && fillsLane && this.definitions.get(value)?.kind === "load" && !this.readAsItIs.has(value);
  }

  private localOf(value: Value): number {
    return getOrAdd(this.locals, value, () =>
      this.frame.declare(value.vector || this.isLoadedSplatted(value) ? "v128" : scalarType(value.dtype)),
    );
  }

  private read(value: Value): Code {
    const definition = this.definitions.get(value);
    return definition?.kind === "literal" ? scalarLiteral(value.dtype, definition.value) : get(this.localOf(value));
  }

  private write(value: Value, code: Code): Code {
    return set(this.localOf(value), code);
  }

  private asIndex(value: Value): Code {
    return conversion(value.dtype, "int32", this.read(value));
  }
}

/** The instructions of a kernel, whose pointers are the parameters of `frame`. */
export function printKernel(frame: Locals, kernel: Kernel, relaxed: boolean): Code {
  const printer = new KernelPrinter(frame, kernel, relaxed);
  const body = printer.print(kernel.body);
  return [printer.constants, body];
}
