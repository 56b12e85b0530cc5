// Writes small ONNX models for tests.
import { tensorOf } from "../../src/base/tensor.js";
import { encode } from "./protobuf.js";
export const ELEMENT_TYPES = {
  float32: 1,
  uint8: 2,
  int8: 3,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
  bfloat16: 16,
};
/** `node("y", "Add", "a b")` is y = Add(a, b). A "-" stands for an input that is left out. */
export function node(outputs, operator, inputs = "", attributes) {
  const names = (list) =>
    list
      .split(" ")
      .filter(Boolean)
      .map((name) => (name === "-" ? "" : name));
  return { operator, inputs: names(inputs), outputs: names(outputs), attributes };
}
const each = (record, write) => Object.entries(record ?? {}).map(([name, spec]) => write(name, spec));
const writeEntry = (key, value) => encode({ 1: key, 2: value });
export function writeTensor(name, { dims, dtype = "float32", data, external }) {
  const raw = data && new Uint8Array(tensorOf(dtype, [data.length], data).data.buffer);
  return encode({
    1: dims,
    2: ELEMENT_TYPES[dtype],
    8: name,
    9: raw,
    13: each(external, writeEntry),
    14: external && 1,
  });
}
function writeInput(name, spec) {
  const { dims, dtype } = "dims" in spec ? spec : { dims: spec, dtype: "float32" };
  const shape = encode({ 1: dims.map((dim) => encode(typeof dim === "number" ? { 1: dim } : { 2: dim })) });
  return encode({ 1: name, 2: encode({ 1: encode({ 1: ELEMENT_TYPES[dtype], 2: shape }) }) });
}
function writeAttribute(name, spec) {
  const write = (kind, field, value) => encode({ 1: name, 20: kind, [field]: value });
  if (typeof spec === "number") return write(2, 3, spec);
  if (typeof spec === "string") return write(3, 4, spec);
  if ("float" in spec) return write(1, 2, spec);
  if ("floats" in spec)
    return write(
      6,
      7,
      spec.floats.map((float) => ({ float })),
    );
  if ("strings" in spec) return write(8, 9, spec.strings);
  if ("tensor" in spec) return write(4, 5, writeTensor("", spec.tensor));
  if ("graph" in spec) return write(5, 6, writeGraph(spec.graph));
  return "reference" in spec ? write(0, 21, spec.reference) : write(7, 8, spec);
}
function domainAndType(operator) {
  const dot = operator.lastIndexOf(".");
  return [operator.slice(0, Math.max(dot, 0)), operator.slice(dot + 1)];
}
function writeNode({ operator, inputs, outputs, attributes, name, metadata }) {
  const [domain, type] = domainAndType(operator);
  return encode({
    1: inputs,
    2: outputs,
    3: name,
    4: type,
    5: each(attributes, writeAttribute),
    7: domain,
    9: each(metadata, writeEntry),
  });
}
function writeGraph({ nodes, initializers, inputs, outputs }) {
  return encode({
    1: nodes.map(writeNode),
    5: each(initializers, writeTensor),
    11: each(inputs, writeInput),
    12: outputs.map((name) => encode({ 1: name })),
  });
}
function writeFunction({ operator, inputs, outputs, nodes, attributes }) {
  const [domain, type] = domainAndType(operator);
  return encode({
    1: type,
    4: inputs,
    5: outputs,
    7: nodes.map(writeNode),
    10: domain,
    11: each(attributes, writeAttribute),
  });
}
export function writeModel(spec) {
  return encode({
    1: 10,
    7: writeGraph(spec),
    8: encode({ 2: spec.opset ?? 20 }),
    25: spec.functions?.map(writeFunction),
  });
}
