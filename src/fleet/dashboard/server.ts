import { createHttpServer, type Endpoint, type HttpServer } from "../../service/http.ts";
import type { Logger } from "../../service/log.ts";
import type { Overview } from "../overview.ts";
import { PAGE, POLICY } from "./page.ts";
import { renderFleet } from "./view.ts";

const HTML = "text/html; charset=utf-8";

/** Shows a fleet, and changes nothing. */
export function dashboardServer(overview: () => Promise<Overview>, endpoint: Endpoint, log?: Logger): HttpServer {
  const server = createHttpServer(endpoint, log);
  server.app
    .addHook(
      "onSend",
      async (_, reply) => void reply.headers({ "content-security-policy": POLICY, "cache-control": "no-store" }),
    )
    .get("/", (_, reply) => reply.type(HTML).send(PAGE))
    .get("/view", async (_, reply) => reply.type(HTML).send(renderFleet(await overview()).text))
    .get("/status", overview);
  return server;
}
