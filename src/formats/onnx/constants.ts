import { getOrAdd } from "../../base/lists.ts";
import { isFloat, type Tensor } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type OnnxValue, storageType } from "./element-types.ts";
import type { TensorProto } from "./schema.ts";
import { type ReadExternal, tensorFrom } from "./tensor.ts";
import { STRING, storedWords } from "./words.ts";

/** A Constant node up to this size is taken for a coefficient that the exporter wrote, not for a weight. */
const SMALL_CONSTANT = 16;

/** Such as "head.bias" or "blocks.0.A_log", but not the scale of a quantized weight. */
export const TRAINED_NAME = /(^weight|^bias|\.[A-Za-z]\w*)(?<!_scale)$/;

function holdsWeights({ dtype, data }: Tensor): boolean {
  // Minus infinity marks an attention mask.
  return isFloat(dtype) && data.length > 0 && !(data as Float32Array | Float64Array).includes(-Infinity);
}

/** Turns the tensors stored in a model into parameters and literals, each once. */
export class Constants {
  private readonly ops: Ops;
  private readonly readExternal?: ReadExternal;
  private readonly trained: ReadonlySet<string>;
  private readonly values = new Map<TensorProto, OnnxValue>();
  private readonly timesNamed = new Map<string, number>();

  constructor(ops: Ops, readExternal?: ReadExternal, parameters: readonly string[] = []) {
    const files = new Map<string, Uint8Array>();
    this.ops = ops;
    this.trained = new Set(parameters);
    this.readExternal = readExternal && ((location) => getOrAdd(files, location, () => readExternal(location)));
  }

  initializer(proto: TensorProto): OnnxValue {
    return this.load(proto, proto.name, this.trained.has(proto.name) || TRAINED_NAME.test(proto.name) ? 0 : 1);
  }

  attribute(proto: TensorProto, name: string): OnnxValue {
    return this.load(proto, name, SMALL_CONSTANT);
  }

  /** Subgraphs and functions may reuse a name, but each parameter needs its own. */
  parameter(name: string, tensor: Tensor): Node {
    const count = (this.timesNamed.get(name) ?? 0) + 1;
    this.timesNamed.set(name, count);
    return count === 1 ? this.ops.parameter(name, tensor) : this.parameter(`${name}#${count}`, tensor);
  }

  private load(proto: TensorProto, name: string, largestLiteral: number): OnnxValue {
    return getOrAdd(this.values, proto, () => {
      if (proto.type === STRING) return storedWords(this.ops, proto);
      const tensor = tensorFrom(proto, this.readExternal);
      const trained = tensor.data.length > largestLiteral && holdsWeights(tensor);
      const { half, nibble } = storageType(proto.type);
      return { node: trained ? this.parameter(name, tensor) : this.ops.literal(tensor), half, nibble };
    });
  }
}
