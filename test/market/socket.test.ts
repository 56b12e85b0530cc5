import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { openWebSocket } from "../../src/market/feeds/live/socket.ts";
import { scratchFolder } from "../support/scratch.ts";

const TEXTS = [0, 1, 125, 126, 127, 5000, 65535, 65536, 200_000, 7].map((length, i) => `${i}`.repeat(length));

async function serveSecurely(): Promise<string> {
  const [key, cert] = ["key", "cert"].map((name) => join(scratchFolder(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost".split(" ");
  execFileSync("openssl", [...request, "-keyout", key, "-out", cert], { stdio: "ignore" });
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) });
  new WebSocketServer({ server }).on("connection", (socket) => {
    for (const text of TEXTS) {
      socket.send(text);
      socket.send("in ", { fin: false });
      socket.ping();
      socket.send("pieces");
    }
    socket.close();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `wss://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("over TLS, messages of each length and in fragments come whole and in order", async () => {
  vi.stubEnv("NODE_TLS_REJECT_UNAUTHORIZED", "0");
  onTestFinished(() => void vi.unstubAllEnvs());
  const heard: string[] = [];
  const socket = openWebSocket(await serveSecurely(), (bytes, start, end) => {
    heard.push(bytes.toString("utf8", start, end));
  });
  await once(socket, "close");
  expect(heard).toEqual(TEXTS.flatMap((text) => [text, "in pieces"]));
});

test("a certificate that nobody vouches for is refused", async () => {
  const socket = openWebSocket(await serveSecurely(), () => {});
  const [error] = await once(socket, "error");
  expect(error.code).toBe("DEPTH_ZERO_SELF_SIGNED_CERT");
});
