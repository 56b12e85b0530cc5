import { z } from "zod";
import { validate } from "../base/json-file.ts";
import { HOW_TO_SET_A_TOKEN } from "../service/access.ts";
import { createHttpServer, type Endpoint, type HttpServer, Refusal } from "../service/http.ts";
import type { EdgeNode } from "./node.ts";

const MOMENT = z.strictObject({
  sequence: z.int().nonnegative().optional(),
  time: z.iso.datetime({ offset: true }).optional(),
});

/** A node's health, status and metrics, and the way to change its models. */
export function nodeServer(node: EdgeNode, endpoint: Endpoint): HttpServer {
  const server = createHttpServer(endpoint, node.log);
  const { registry } = node.metrics;
  server.app
    .get("/health", { config: { probe: true } }, (_, reply) => {
      // It needs no token, so it gives no reasons.
      if (node.faults.length === 0) return { live: true };
      return reply.code(503).send({ live: true, error: "a feed is stale or silent, or output is lost: see /status" });
    })
    .get("/status", () => node.status())
    .get("/metrics", (_, reply) => {
      // This brings the gauges up to date.
      node.status();
      reply.type(registry.contentType);
      return registry.metrics();
    })
    .post<{ Params: { name: string } }>("/pipelines/:name/reload", async ({ params, body }) => {
      if (endpoint.token === undefined) throw new Refusal(403, `changing a model needs a token: ${HOW_TO_SET_A_TOKEN}`);
      const { sequence, time } = validate(MOMENT, body ?? {}, "the request");
      return { release: await node.reload(params.name, { sequence, time: time ? Date.parse(time) : undefined }) };
    });
  return server;
}
