import type { MessageInit, ProtobufMessage } from "../formats/protobuf.ts";
import { explainFailure } from "../service/http.ts";
import type { Cancellation } from "./cancellation.ts";
import type { GrpcMethod } from "./grpc-call.ts";
import type { GrpcHealth } from "./grpc-health.ts";
import {
  CONFIG_RESPONSE,
  decodeRequest,
  EMPTY_RESPONSE,
  INDEX_RESPONSE,
  INFER_RESPONSE,
  INFERENCE_SERVICE,
  LOAD_REQUEST,
  METADATA_RESPONSE,
  MODEL_REQUEST,
  parameterFields,
  parse,
  READY_RESPONSE,
  responseFields,
  SERVER_RESPONSE,
  STREAM_RESPONSE,
} from "./grpc-messages.ts";
import { modelConfig, modelMetadata, repositoryIndex, SERVER_METADATA } from "./metadata.ts";
import type { ServerMetrics } from "./metrics.ts";
import type { Service } from "./service.ts";

/** The values of the enumeration DataType, from 0. */
const DATA_TYPES = "INVALID BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64"
  .split(" ")
  .map((name) => `TYPE_${name}`);

/** Triton's clients read a stream until an answer has this. A request here has one answer, so each is the last. */
const FINAL = { triton_final_response: true };

const unary = <T>(
  response: ProtobufMessage<T>,
  answer: (body: Uint8Array, cancellation: Cancellation) => NoInfer<MessageInit<T> | Promise<MessageInit<T>>>,
): GrpcMethod => ({
  answer: async (body, cancellation) => response.encode(await answer(body, cancellation)),
});

/** By their paths. */
export function grpcMethods(service: Service, metrics: ServerMetrics, health: GrpcHealth): Map<string, GrpcMethod> {
  const aboutModel = <T>(
    response: ProtobufMessage<T>,
    answer: (name: string, version: string) => NoInfer<MessageInit<T>>,
  ): GrpcMethod =>
    unary(response, (body) => {
      const { name, version } = parse(MODEL_REQUEST, body);
      return answer(name, version);
    });
  const probe = (ready: () => boolean): GrpcMethod => ({
    ...unary(READY_RESPONSE, () => ({ ready: ready() })),
    probe: true,
  });

  const methods: Record<string, GrpcMethod> = {
    ServerLive: probe(() => true),
    ServerReady: probe(() => health.serving),
    ServerMetadata: unary(SERVER_RESPONSE, () => SERVER_METADATA),
    ModelReady: aboutModel(READY_RESPONSE, (name, version) => ({ ready: service.serves(name, version) })),
    ModelMetadata: aboutModel(METADATA_RESPONSE, (name, version) => ({
      ...modelMetadata(service, name, version),
      name,
    })),
    ModelConfig: aboutModel(CONFIG_RESPONSE, (name, version) => {
      const { platform, input, output, sequence_batching: sequenceBatching } = modelConfig(service, name, version);
      const [inputs, outputs] = [input, output].map((ports) =>
        ports.map(({ name, data_type, dims }) => ({ name, dataType: DATA_TYPES.indexOf(data_type), dims })),
      );
      return { config: { name, platform, inputs, outputs, sequenceBatching } };
    }),
    ModelInfer: {
      ...unary(INFER_RESPONSE, async (body, cancellation) =>
        responseFields(await service.infer(decodeRequest(body), cancellation)),
      ),
      record: (status, millis) => metrics.record("grpc", status, millis),
    },
    // A request that fails gets its own answer, and the stream goes on.
    ModelStreamInfer: {
      streaming: true,
      async answer(body, cancellation) {
        const start = performance.now();
        let id = "";
        let status = 200;
        try {
          const request = decodeRequest(body);
          id = request.id;
          const response = await service.infer(request, cancellation);
          const parameters = { ...response.parameters, ...FINAL };
          return STREAM_RESPONSE.encode({ response: responseFields({ ...response, parameters }) });
        } catch (error) {
          const failure = explainFailure(error, service.log);
          status = failure.status;
          if (error === cancellation.reason) throw error;
          return STREAM_RESPONSE.encode({
            error: failure.message,
            response: { id, parameters: parameterFields(FINAL) },
          });
        } finally {
          metrics.record("grpc", status, performance.now() - start);
        }
      },
    },
    RepositoryIndex: unary(INDEX_RESPONSE, () => ({ models: repositoryIndex(service) })),
    RepositoryModelLoad: unary(EMPTY_RESPONSE, async (body) => {
      const { name, parameters } = parse(LOAD_REQUEST, body);
      await service.reload(
        name,
        parameters.map(({ key }) => key),
      );
      return {};
    }),
    RepositoryModelUnload: unary(EMPTY_RESPONSE, () => service.unload()),
  };
  return new Map(Object.entries(methods).map(([name, method]) => [`/${INFERENCE_SERVICE}/${name}`, method]));
}
