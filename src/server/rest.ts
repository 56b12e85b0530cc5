import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { PretickError } from "../base/errors.ts";
import { Cancellation, CLIENT_GONE, clientGone } from "./cancellation.ts";
import { modelConfig, modelMetadata, repositoryIndex, SERVER_METADATA } from "./metadata.ts";
import type { ServerMetrics } from "./metrics.ts";
import { decompress, type InferRequest, tooLarge } from "./protocol.ts";
import { SMALL_BYTES } from "./queue.ts";
import {
  decodeRawRequest,
  decodeRequest,
  encodeResponse,
  jsonLengthOf,
  parametersOf,
  parseObject,
} from "./rest-codec.ts";
import type { Service } from "./service.ts";

interface ModelRoute {
  Params: { name: string; version?: string };
}

const JSON_LENGTH = "inference-header-content-length";
const PROBE = { config: { probe: true } };

/** The rest of a refused body is discarded as it comes, so a client that is still sending gets to read the reason. */
async function readBody({ request: { raw, headers }, raw: response }: FastifyReply, service: Service): Promise<Buffer> {
  const limit = service.limits.requestBytes;
  const declared = Number(headers["content-length"] ?? limit);
  if (declared > limit) throw tooLarge(limit);
  const chunks: Buffer[] = [];
  let size = 0;
  await new Promise((resolve, reject) => {
    const take = (chunk: Buffer): void => {
      try {
        if (size + chunk.length > limit) throw tooLarge(limit);
        if (size < SMALL_BYTES && size + chunk.length >= SMALL_BYTES)
          response.on("close", service.budget.take(declared));
        size += chunk.length;
        chunks.push(chunk);
      } catch (error) {
        raw.off("data", take);
        chunks.length = 0;
        reject(error);
      }
    };
    raw.on("data", take).on("end", resolve);
    raw.on("error", () => reject(new PretickError("the request was cut off")));
  });
  return decompress(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks), headers["content-encoding"], limit);
}

function requestOf({ params, headers }: FastifyRequest<ModelRoute>, body: Buffer, service: Service): InferRequest {
  const { name, version = "" } = params;
  const jsonLength = jsonLengthOf(body, headers[JSON_LENGTH] as string | undefined);
  return jsonLength === 0
    ? decodeRawRequest(name, version, body, service.find(name, version).signature.inputs)
    : decodeRequest(name, version, body, jsonLength);
}

export function addRestRoutes(app: FastifyInstance, service: Service, metrics: ServerMetrics): void {
  // Clients label the same bytes as JSON, as a form, or not at all, so the routes read their own bodies.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _body, done) => done(null));

  app.get("/v2", async () => SERVER_METADATA);
  app.get("/v2/health/live", PROBE, async () => ({ live: true }));
  app.get("/v2/health/ready", PROBE, async () => ({ ready: true }));
  app.get("/metrics", (_, reply) => {
    reply.type(metrics.registry.contentType);
    return metrics.registry.metrics();
  });

  for (const model of ["/v2/models/:name", "/v2/models/:name/versions/:version"]) {
    app.get<ModelRoute>(model, async ({ params }) => modelMetadata(service, params.name, params.version));
    app.get<ModelRoute>(`${model}/config`, async ({ params }) => modelConfig(service, params.name, params.version));
    app.get<ModelRoute>(`${model}/ready`, async ({ params: { name, version } }) => {
      service.find(name, version);
      return { name, ready: true };
    });
    app.post<ModelRoute>(`${model}/infer`, {
      async handler(http, reply) {
        const cancellation = new Cancellation();
        reply.raw.on("close", () => {
          if (reply.raw.writableEnded) return;
          cancellation.cancel(clientGone());
          metrics.record("http", CLIENT_GONE, reply.elapsedTime);
        });
        const request = requestOf(http, await readBody(reply, service), service);
        const { body, jsonLength } = encodeResponse(await service.infer(request, cancellation), request);
        if (jsonLength === undefined) reply.type("application/json; charset=utf-8");
        else reply.type("application/octet-stream").header(JSON_LENGTH, jsonLength);
        return body;
      },
      onResponse(_, reply, done) {
        metrics.record("http", reply.statusCode, reply.elapsedTime);
        done();
      },
    });
  }

  app.post("/v2/repository/index", async () => repositoryIndex(service));
  app.post("/v2/repository/models/:name/unload", async () => service.unload());
  app.post<ModelRoute>("/v2/repository/models/:name/load", async (http, reply) => {
    const body = await readBody(reply, service);
    await service.reload(http.params.name, body.length === 0 ? [] : Object.keys(parametersOf(parseObject(body))));
    return {};
  });
}
