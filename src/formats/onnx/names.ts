// Names nodes and layers for errors and reports.
import { type NodeProto, qualifiedName } from "./schema.ts";

const nameOf = (node: NodeProto): string => node.name || node.outputs.find(Boolean) || node.operator;

/** For error messages. */
export const describeNode = (node: NodeProto): string => `node "${nameOf(node)}" (${qualifiedName(node)})`;

/** Names that an exporter made up from a counter, such as "node_MatMul_12", "n0_3" and "Gemm_7". */
const GENERATED_NAME = /^(node_.*|n\d+(_\d+)*|[A-Za-z]+_\d+|)$/;

/** The innermost module of PyTorch's list of scopes, which looks like ['', 'encoder', 'encoder.0', 'linear']. */
function recordedModule({ metadata }: NodeProto): string | undefined {
  const scopes = metadata.find(({ key }) => key === "pkg.torch.onnx.name_scopes")?.value;
  return scopes
    ?.match(/'[^']*'/g)
    ?.at(-2)
    ?.slice(1, -1);
}

/** The module that owns a stored tensor: "encoder.0" for "encoder.0.weight". */
const ownerOf = (tensor: string): string | undefined => /^(.+)\.[A-Za-z]\w*$/.exec(tensor)?.[1];

/** Names the nodes of one graph after the layers of the user's model, for reports. */
export function layerNamer(
  nodes: readonly NodeProto[],
  isStored: (name: string) => boolean,
): (node: NodeProto) => string {
  const weightOwner = (node: NodeProto): string | undefined => node.inputs.filter(isStored).map(ownerOf).find(Boolean);
  // Exporters rename a weight when they transpose it, but the bias that is added next keeps its name.
  const biasOwners = new Map<string, string | undefined>();
  for (const node of nodes)
    if (node.operator === "Add") for (const input of node.inputs) biasOwners.set(input, weightOwner(node));
  return (node) => {
    if (!GENERATED_NAME.test(node.name)) return node.name;
    const biasOwner = node.operator === "MatMul" ? biasOwners.get(node.outputs[0]) : undefined;
    return recordedModule(node) || weightOwner(node) || biasOwner || nameOf(node);
  };
}
