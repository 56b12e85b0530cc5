import { get } from "node:http";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { PretickError } from "../../src/base/errors.ts";
import { createHttpServer, type Endpoint, readTls, readToken } from "../../src/service/http.ts";
import { scratchFile } from "../support/scratch.ts";

const token = "0123456789abcdef";

async function start(endpoint: Partial<Endpoint> = {}) {
  const server = createHttpServer({ port: 0, ...endpoint });
  server.app.get("/", async () => "secret");
  server.app.get("/probe", { config: { probe: true } }, async () => "");
  server.app.get("/fault", () => Promise.reject(new PretickError("your fault")));
  server.app.get("/bug", () => Promise.reject(new Error("our secret")));
  const url = await server.listen();
  onTestFinished(server.close);
  const status = (headers = {}, path = "/") =>
    new Promise((resolve) => get(url + path, { headers }, (response) => resolve(response.resume().statusCode)));
  return { url, status };
}

describe("the guarded HTTP server", () => {
  it("answers on loopback, but not to other sites' names or pages", async () => {
    const { url, status } = await start();
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    for (const headers of [{}, { host: "localhost:1" }, { host: "[::1]:1" }, { origin: url }])
      expect(await status(headers)).toBe(200);
    for (const host of ["site.example", "127.0.0.1.site.example", "localhost.site.example:80"])
      expect(await status({ host })).toBe(403);
    for (const origin of ["null", "http://site.example", "http://127.0.0.1:1"])
      expect(await status({ origin })).toBe(403);
  });

  it("with a token, needs it for all but probes", async () => {
    const { status } = await start({ token });
    for (const authorization of ["", "Bearer", `Bearer ${token}0`, token, `Basic ${btoa(`${token}:`)}`])
      expect(await status({ authorization })).toBe(401);
    for (const authorization of [`Bearer ${token}`, `Basic ${btoa(`me:${token}`)}`])
      expect(await status({ authorization, host: "node.example" })).toBe(200);
    expect(await status({}, "/probe")).toBe(200);
    expect(await status({}, "/missing")).toBe(401);
  });

  it("explains the client's faults, and not its own", async () => {
    const { url } = await start();
    const [fault, bug] = [await fetch(`${url}/fault`), await fetch(`${url}/bug`)];
    expect([fault.status, await fault.json()]).toEqual([400, { error: "your fault" }]);
    expect([bug.status, await bug.text()]).toEqual([500, expect.not.stringContaining("secret")]);
  });

  it("refuses an open address without a token, a weak token, half of TLS and a busy port", async () => {
    for (const host of ["0.0.0.0", "::", ""])
      expect(() => createHttpServer({ host, port: 0 })).toThrow(/needs a token/);
    for (const weak of ["", "secret"]) expect(() => createHttpServer({ port: 0, token: weak })).toThrow(/16 to/);
    expect(() => readTls("cert.pem")).toThrow(/both/);
    const port = Number(new URL((await start()).url).port);
    await expect(createHttpServer({ port }).listen()).rejects.toThrow(/cannot listen on port/);
  });

  it("reads a token as editors save it", () => {
    vi.stubEnv("PRETICK_TOKEN", "from-the-environment");
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(readToken()).toBe("from-the-environment");
    expect(readToken(scratchFile("token", `\ufeff${token}\r\n`))).toBe(token);
  });
});
