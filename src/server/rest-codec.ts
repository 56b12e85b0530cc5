// The protocol's JSON, and its extension in which tensors follow the JSON as bytes.
import { PretickError } from "../base/errors.ts";
import { bytesPer, formatShape, rawBytes, type Scalar, type Shape, sizeOf } from "../base/tensor.ts";
import { parsePythonJson } from "../data/python-json.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { isRecord, quoteNames, show } from "../runtime/values.ts";
import {
  DATATYPES,
  type GivenTensor,
  type InferRequest,
  type InferResponse,
  MAX_ITEMS,
  MAX_RANK,
  type NamedTensor,
  type Parameters,
  refuseSharedMemory,
} from "./protocol.ts";

const JSON_LENGTH = "Inference-Header-Content-Length";
const SPELLED = /^(?:(NaN|-?Infinity)|-?\d{1,20})$/;
const utf8 = new TextDecoder();

function expected(what: string, where: string, value: unknown): never {
  throw new PretickError(`${where} must be ${what}, not ${show(value)}`);
}

export function parseObject(bytes: Uint8Array): Record<string, unknown> {
  let json: unknown;
  try {
    json = parsePythonJson(utf8.decode(bytes));
  } catch (cause) {
    throw new PretickError(`the request is not JSON: ${(cause as Error).message}`, { cause });
  }
  return isRecord(json) ? json : expected("an object", "the request", json);
}

const text = (value: unknown, where: string): string =>
  typeof value === "string" ? value : expected("a string", where, value);

export function parametersOf({ parameters }: Record<string, unknown>): Parameters {
  return isRecord(parameters) ? parameters : parameters == null ? {} : expected("an object", "parameters", parameters);
}

function objects(value: unknown, where: string): Record<string, unknown>[] {
  const fits = Array.isArray(value) && value.length <= MAX_ITEMS && value.every(isRecord);
  return fits ? value : expected(`a list of up to ${MAX_ITEMS} objects`, where, value);
}

const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

/** Elements come flat, or nested as the shape says. */
function flatten(data: unknown, shape: Shape, name: string): unknown[] {
  if (!Array.isArray(data)) return expected("a list", `the data of ${show(name)}`, data);
  let level: unknown[] = data;
  if (Array.isArray(data[0])) {
    level = [data];
    for (const extent of shape) {
      if (!level.every((list) => Array.isArray(list) && list.length === extent))
        throw new PretickError(`the data of ${show(name)} is not nested as its shape, ${formatShape(shape)}`);
      level = level.flat();
    }
  }
  for (let i = 0; i < level.length; i++) {
    const spelled = typeof level[i] === "string" && SPELLED.exec(level[i] as string);
    if (spelled) level[i] = (spelled[1] ? Number : BigInt)(spelled[0]);
  }
  return level;
}

/** Reads the header that says where a body's JSON ends and its tensors begin. */
export function jsonLengthOf(body: Buffer, header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const fits = /^\d+$/.test(header) && Number(header) <= body.length;
  return fits ? Number(header) : expected(`a number up to ${body.length}`, JSON_LENGTH, header);
}

/** A raw binary request has no JSON. Its body is the model's one input, and the body's size gives the batch's. */
export function decodeRawRequest(
  model: string,
  version: string,
  body: Buffer,
  ports: readonly TensorInfo[],
): InferRequest {
  const refuse = (needs: string): PretickError =>
    new PretickError(
      `a raw binary request needs ${needs}: describe the tensors in JSON, and give its length in ${JSON_LENGTH}`,
    );
  if (ports.length !== 1) throw refuse(`a model with one input, and this one has ${quoteNames(ports) || "none"}`);
  const [{ name, dtype, dims }] = ports;
  if (dims.indexOf(-1) !== dims.lastIndexOf(-1)) throw refuse(`a shape with one -1 at most, not ${formatShape(dims)}`);
  const sampleBytes = Math.abs(sizeOf(dims)) * bytesPer(dtype);
  if (dims.includes(-1) && body.length % sampleBytes !== 0)
    throw new PretickError(
      `input ${JSON.stringify(name)} of shape ${formatShape(dims)} takes a multiple of ${sampleBytes} bytes, not ${body.length}`,
    );
  const shape = dims.map((extent) => (extent === -1 ? body.length / sampleBytes : extent));
  const inputs = [{ name, datatype: DATATYPES[dtype], shape, data: body }];
  return { model, version, id: "", parameters: { binary_data_output: true }, inputs, outputs: [] };
}

export function decodeRequest(model: string, version: string, body: Buffer, jsonLength = body.length): InferRequest {
  let at = jsonLength;
  const json = parseObject(body.subarray(0, at));
  const inputs = objects(json.inputs, "inputs").map((input): GivenTensor => {
    const name = text(input.name, "an input's name");
    const datatype = text(input.datatype, "an input's datatype");
    const { shape } = input;
    if (!Array.isArray(shape) || shape.length > MAX_RANK || !shape.every(isCount))
      expected("a list of whole numbers", `the shape of ${show(name)}`, shape);
    const parameters = parametersOf(input);
    refuseSharedMemory(name, parameters);
    const size = parameters.binary_data_size;
    if (size === undefined) return { name, datatype, shape, data: flatten(input.data, shape, name) };
    if (!isCount(size) || at + size > body.length)
      expected(`at most the ${body.length - at} bytes that are left`, `the binary_data_size of ${show(name)}`, size);
    at += size;
    return { name, datatype, shape, data: body.subarray(at - size, at) };
  });
  if (at < body.length) throw new PretickError(`the request ends with ${body.length - at} bytes that no input claims`);
  const outputs = objects(json.outputs ?? [], "outputs").map((output) => ({
    name: text(output.name, "an output's name"),
    parameters: parametersOf(output),
  }));
  return { model, version, id: text(json.id ?? "", "id"), parameters: parametersOf(json), inputs, outputs };
}

/** JSON has no NaN or infinities, so they are written as strings. */
function formatElements({ dtype, data }: NamedTensor): string {
  const joined = dtype === "bool" ? Array.from<Scalar, boolean>(data, Boolean).join() : data.join();
  return joined.replace(/NaN|-?Infinity/g, '"$&"');
}

/** With binary outputs, the body is bytes, of which `jsonLength` are JSON. */
export function encodeResponse(
  { model, version, id, parameters, outputs }: InferResponse,
  request: InferRequest,
): { body: string | Buffer; jsonLength?: number } {
  const binary: Uint8Array[] = [];
  const described = outputs.map((output, i) => {
    const { name, dtype, dims, data } = output;
    const head = `"name":${JSON.stringify(name)},"datatype":"${DATATYPES[dtype]}","shape":[${dims}]`;
    if ((request.outputs[i]?.parameters.binary_data ?? request.parameters.binary_data_output) !== true)
      return `{${head},"data":[${formatElements(output)}]}`;
    binary.push(rawBytes(data));
    return `{${head},"parameters":{"binary_data_size":${data.byteLength}}}`;
  });
  const head = JSON.stringify({ model_name: model, model_version: version, id: id || undefined, parameters });
  const json = `${head.slice(0, -1)},"outputs":[${described}]}`;
  if (binary.length === 0) return { body: json };
  const bytes = Buffer.from(json);
  return { body: Buffer.concat([bytes, ...binary]), jsonLength: bytes.length };
}
