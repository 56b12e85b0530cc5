// What the server says of itself and its model, in the shape of the protocol's JSON.
import { createRequire } from "node:module";
import type { TensorInfo } from "../runtime/manifest.ts";
import { DATATYPES } from "./protocol.ts";
import type { Service } from "./service.ts";

const PLATFORM = "pretick";

export const SERVER_METADATA = {
  name: PLATFORM,
  version: createRequire(import.meta.url)("../../package.json").version as string,
  extensions: ["binary_tensor_data", "sequence", "model_configuration", "model_repository"],
};

export function modelMetadata(service: Service, name: string, version?: string) {
  const { number, signature } = service.find(name, version);
  const describe = ({ name, dtype, dims }: TensorInfo) => ({ name, datatype: DATATYPES[dtype], shape: dims });
  return {
    name,
    versions: [String(number)],
    platform: PLATFORM,
    inputs: signature.inputs.map(describe),
    outputs: signature.outputs.map(describe),
  };
}

/** A `max_batch_size` of 0 tells clients that the shapes are whole, batch included. */
export function modelConfig(service: Service, name: string, version?: string) {
  const { signature, streamBytes } = service.find(name, version);
  const describe = ({ name, dtype, dims }: TensorInfo) => ({ name, data_type: `TYPE_${DATATYPES[dtype]}`, dims });
  const idle = { max_sequence_idle_microseconds: Math.round(1000 * service.limits.sequenceIdleMillis) };
  return {
    name,
    platform: PLATFORM,
    max_batch_size: 0,
    input: signature.inputs.map(describe),
    output: signature.outputs.map(describe),
    sequence_batching: streamBytes === undefined ? undefined : idle,
  };
}

export const repositoryIndex = ({ name, version }: Service) => [
  { name, version: String(version.number), state: "READY" },
];
