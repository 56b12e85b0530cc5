// Changes a model's file in place. What is not changed keeps its bytes, whether or not the reader knows of it.
import { getOrAdd } from "../../base/lists.ts";
import { rawBytes } from "../../base/tensor.ts";
import { check } from "../checks.ts";
import type { Edit } from "../protobuf.ts";
import { ATTRIBUTE, decodeModel, ENTRY, FUNCTION, GRAPH, MODEL, NODE, qualifiedName, TENSOR } from "./schema.ts";
import { externalBytes, type ReadExternal } from "./tensor.ts";

export const FLOAT32 = 1;
/** The greatest size of a protobuf message. */
const MAX_FILE_BYTES = 2 ** 31 - 1;

/** Drops listed floats, raw bytes and any reference to another file. */
const withData = (tensor: Uint8Array, raw: Uint8Array): Uint8Array =>
  TENSOR.edit(tensor, { floats: null, raw: null, external: null, isExternal: null }, { raw });

/** Takes in the weights from other files, so that the model can be written anywhere. */
export function withoutExternalData(model: Uint8Array, readExternal: ReadExternal): Uint8Array {
  // This refuses what is damaged or nests too deep.
  decodeModel(model);
  const files = new Map<string, Uint8Array>();
  const readOnce: ReadExternal = (location) => getOrAdd(files, location, () => readExternal(location));
  let size = model.length;
  const tensor: Edit = (body) => {
    const proto = TENSOR.decode(body);
    if (!proto.isExternal) return body;
    const raw = externalBytes(proto, readOnce);
    size += raw.length;
    check(size <= MAX_FILE_BYTES, "with its external data the model is past the limit of 2 GiB for one ONNX file");
    return withData(body, raw);
  };
  const attribute: Edit = (body) => ATTRIBUTE.edit(body, { tensor, graph });
  const node: Edit = (body) => NODE.edit(body, { attributes: attribute });
  const graph: Edit = (body) => GRAPH.edit(body, { nodes: node, initializers: tensor });
  return MODEL.edit(model, { graph, functions: (body) => FUNCTION.edit(body, { nodes: node }) });
}

/**
 * Exporters store equal tensors once, and name the others with `Identity` nodes. They are separate weights that only
 * happen to be equal, such as the biases of two fresh layers, so each becomes an initializer again.
 */
export function withoutAliases(model: Uint8Array): Uint8Array {
  const { nodes = [], initializers = [], outputs = [] } = decodeModel(model).graph ?? {};
  const floats = initializers.filter(({ type }) => type === FLOAT32);
  const sources = new Map(floats.map(({ name }) => [name, name]));
  const aliases = new Map<string, string>();
  for (const node of nodes) {
    const source = sources.get(node.inputs[0]);
    const [alias] = node.outputs;
    if (source === undefined || qualifiedName(node) !== "Identity" || outputs.some(({ name }) => name === alias))
      continue;
    sources.set(alias, source);
    aliases.set(alias, source);
  }
  if (aliases.size === 0) return model;
  const graph: Edit = (body) => {
    const stored = new Map<string, Uint8Array>();
    const kept = GRAPH.edit(body, {
      nodes: (node) => (aliases.has(NODE.decode(node).outputs[0]) ? undefined : node),
      initializers: (tensor) => getOrAdd(stored, TENSOR.decode(tensor).name, () => tensor),
    });
    const copies = [...aliases].map(([alias, source]) =>
      TENSOR.edit(stored.get(source) as Uint8Array, { name: null }, { name: alias }),
    );
    return GRAPH.edit(kept, {}, { initializers: copies });
  };
  return MODEL.edit(model, { graph });
}

/** New values for float32 initializers of the main graph. */
export function withInitializers(model: Uint8Array, values: ReadonlyMap<string, Float32Array>): Uint8Array {
  const tensor: Edit = (body) => {
    const data = values.get(TENSOR.decode(body).name);
    return data ? withData(body, rawBytes(data)) : body;
  };
  return MODEL.edit(model, { graph: (body) => GRAPH.edit(body, { initializers: tensor }) });
}

export function withMetadata(model: Uint8Array, key: string, value: string): Uint8Array {
  // This refuses what is damaged.
  decodeModel(model);
  const others: Edit = (entry) => (ENTRY.decode(entry).key === key ? undefined : entry);
  return MODEL.edit(model, { metadata: others }, { metadata: [{ key, value }] });
}
