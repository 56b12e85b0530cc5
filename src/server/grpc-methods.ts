import { explainFailure } from "../service/http.ts";
import type { GrpcMethod } from "./grpc.ts";
import {
  decodeRequest,
  encode,
  type Fields,
  LOAD_REQUEST,
  MODEL_REQUEST,
  parse,
  responseFields,
} from "./grpc-messages.ts";
import { modelConfig, modelMetadata, repositoryIndex, SERVER_METADATA } from "./metadata.ts";
import type { ServerMetrics } from "./metrics.ts";
import type { Service } from "./service.ts";

/** The values of the enumeration DataType, from 0. */
const DATA_TYPES = "INVALID BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64"
  .split(" ")
  .map((name) => `TYPE_${name}`);

const unary = (answer: (body: Uint8Array) => Fields | Promise<Fields>): GrpcMethod => ({
  answer: async (body) => encode(await answer(body)),
});

/** By their paths. */
export function grpcMethods(service: Service, metrics: ServerMetrics): Map<string, GrpcMethod> {
  const aboutModel = (answer: (name: string, version: string) => Fields): GrpcMethod =>
    unary((body) => {
      const { name, version } = parse(MODEL_REQUEST, body);
      return answer(name, version);
    });
  const healthy: GrpcMethod = { ...unary(() => ({ 1: true })), probe: true };

  const methods: Record<string, GrpcMethod> = {
    ServerLive: healthy,
    ServerReady: healthy,
    ServerMetadata: unary(() => ({
      1: SERVER_METADATA.name,
      2: SERVER_METADATA.version,
      3: SERVER_METADATA.extensions,
    })),
    ModelReady: aboutModel((name, version) => ({ 1: service.serves(name, version) })),
    ModelMetadata: aboutModel((name, version) => {
      const { versions, platform, inputs, outputs } = modelMetadata(service, name, version);
      const tensor = ({ name, datatype, shape }: (typeof inputs)[number]): Fields => ({
        1: name,
        2: datatype,
        3: shape,
      });
      return { 1: name, 2: versions, 3: platform, 4: inputs.map(tensor), 5: outputs.map(tensor) };
    }),
    ModelConfig: aboutModel((name, version) => {
      const { platform, input, output, sequence_batching: sequences } = modelConfig(service, name, version);
      const tensors = (list: typeof input, dimsField: number): Fields[] =>
        list.map(({ name, data_type, dims }) => ({ 1: name, 2: DATA_TYPES.indexOf(data_type), [dimsField]: dims }));
      const batching = sequences && { 1: sequences.max_sequence_idle_microseconds };
      return { 1: { 1: name, 2: platform, 5: tensors(input, 4), 6: tensors(output, 3), 13: batching } };
    }),
    ModelInfer: {
      ...unary(async (body) => responseFields(await service.infer(decodeRequest(body)))),
      record: (status, millis) => metrics.record("grpc", status, millis),
    },
    // A request that fails gets its own answer, and the stream goes on.
    ModelStreamInfer: {
      streaming: true,
      async answer(body) {
        const start = performance.now();
        let [id, status] = ["", 200];
        try {
          const request = decodeRequest(body);
          id = request.id;
          return encode({ 2: responseFields(await service.infer(request)) });
        } catch (error) {
          const failure = explainFailure(error, service.log);
          status = failure.status;
          return encode({ 1: failure.message, 2: { 3: id } });
        } finally {
          metrics.record("grpc", status, performance.now() - start);
        }
      },
    },
    RepositoryIndex: unary(() => ({
      1: repositoryIndex(service).map(({ name, version, state }) => ({ 1: name, 2: version, 3: state })),
    })),
    RepositoryModelLoad: unary(async (body) => {
      const { name, parameters } = parse(LOAD_REQUEST, body);
      await service.reload(
        name,
        parameters.map(({ key }) => key),
      );
      return {};
    }),
    RepositoryModelUnload: unary(() => service.unload()),
  };
  return new Map(Object.entries(methods).map(([name, method]) => [`/inference.GRPCInferenceService/${name}`, method]));
}
