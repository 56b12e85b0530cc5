import { readFile } from "node:fs/promises";
import { createHttpServer, type Endpoint, type HttpServer } from "../../service/http.ts";
import type { Logger } from "../../service/log.ts";
import { parseChoice, type ViewChoice, type ViewReply } from "./client/protocol.ts";
import { MODULES, PAGE, POLICY } from "./page.ts";
import { renderFleet } from "./view.ts";
import type { FleetWatch } from "./watch.ts";

const HEADERS = { "content-security-policy": POLICY, "x-content-type-options": "nosniff", "cache-control": "no-store" };

const viewOf = ({ overview, histories, ageMillis, outage }: FleetWatch, choice: ViewChoice): ViewReply => ({
  view: overview && { ...renderFleet({ overview, histories, choice }), ageMillis },
  outage,
});

/** Shows a fleet, and changes nothing. */
export function dashboardServer(watch: FleetWatch, endpoint: Endpoint, log?: Logger): HttpServer {
  const server = createHttpServer(endpoint, log);
  server.app
    .addHook("onSend", async (_, reply) => void reply.headers(HEADERS))
    .get("/", (_, reply) => reply.type("text/html; charset=utf-8").send(PAGE))
    .get("/view", ({ url }) => viewOf(watch, parseChoice(url.slice("/view".length))))
    .get("/status", (_, reply) => {
      const { overview, outage } = watch;
      return overview && !outage
        ? overview
        : reply.code(503).send({ error: outage ?? "the nodes have not reported yet" });
    });
  for (const path of MODULES)
    server.app.get(`/${path}`, async (_, reply) =>
      reply.type("text/javascript; charset=utf-8").send(await readFile(new URL(`../../${path}`, import.meta.url))),
    );
  return server;
}
