// Changes a model's file in place. What is not changed keeps its bytes, whether or not the reader knows of it.
import { getOrAdd } from "../../base/lists.ts";
import { check } from "../checks.ts";
import { decode, type Edit, edited, encode } from "./protobuf.ts";
import { decodeModel, ENTRY, NODE, qualifiedName, TENSOR, type TensorProto } from "./schema.ts";
import { externalBytes, type ReadExternal } from "./tensor.ts";

export const FLOAT32 = 1;
/** Protocol buffers end there. */
const MAX_FILE_BYTES = 2 ** 31 - 1;

export const rawBytes = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

const tensorIn = (body: Uint8Array): TensorProto => decode(TENSOR, body, "an ONNX model");

/** Drops listed floats, raw bytes and any reference to another file. */
const withData = (tensor: Uint8Array, raw: Uint8Array): Uint8Array =>
  edited(tensor, { 4: null, 9: null, 13: null, 14: null }, encode({ 9: raw }));

/** Takes in the weights from other files, so that the model can be written anywhere. */
export function withoutExternalData(model: Uint8Array, readExternal: ReadExternal): Uint8Array {
  // This refuses what is damaged or nests too deep.
  decodeModel(model);
  const files = new Map<string, Uint8Array>();
  const readOnce: ReadExternal = (location) => getOrAdd(files, location, () => readExternal(location));
  let size = model.length;
  const tensor: Edit = (body) => {
    const proto = tensorIn(body);
    if (!proto.isExternal) return body;
    const raw = externalBytes(proto, readOnce);
    size += raw.length;
    check(size <= MAX_FILE_BYTES, "with its external data the model is past the limit of 2 GiB for one ONNX file");
    return withData(body, raw);
  };
  const node: Edit = (body) => edited(body, { 5: (attribute) => edited(attribute, { 5: tensor, 6: graph }) });
  const graph: Edit = (body) => edited(body, { 1: node, 5: tensor });
  return edited(model, { 7: graph, 25: (fn) => edited(fn, { 7: node }) });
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
    const [source, [alias]] = [sources.get(node.inputs[0]), node.outputs];
    if (source === undefined || qualifiedName(node) !== "Identity" || outputs.some(({ name }) => name === alias))
      continue;
    sources.set(alias, source);
    aliases.set(alias, source);
  }
  if (aliases.size === 0) return model;
  const graph: Edit = (body) => {
    const stored = new Map<string, Uint8Array>();
    const kept = edited(body, {
      1: (node) => (aliases.has(decode(NODE, node, "an ONNX model").outputs[0]) ? undefined : node),
      5: (tensor) => getOrAdd(stored, tensorIn(tensor).name, () => tensor),
    });
    const copies = [...aliases].map(([alias, source]) =>
      edited(stored.get(source) as Uint8Array, { 8: null }, encode({ 8: alias })),
    );
    return edited(kept, {}, encode({ 5: copies }));
  };
  return edited(model, { 7: graph });
}

/** New values for float32 initializers of the main graph. */
export function withInitializers(model: Uint8Array, values: ReadonlyMap<string, Float32Array>): Uint8Array {
  const tensor: Edit = (body) => {
    const data = values.get(tensorIn(body).name);
    return data ? withData(body, rawBytes(data)) : body;
  };
  return edited(model, { 7: (graph) => edited(graph, { 5: tensor }) });
}

export function withMetadata(model: Uint8Array, key: string, value: string): Uint8Array {
  const others: Edit = (entry) => (decode(ENTRY, entry, "an ONNX model").key === key ? undefined : entry);
  return edited(model, { 14: others }, encode({ 14: encode({ 1: key, 2: value }) }));
}
