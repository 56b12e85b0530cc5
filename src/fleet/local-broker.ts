import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter } from "node:path";
import { PretickError } from "../base/errors.ts";

export interface LocalBroker {
  readonly url: string;
  readonly port: number;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

async function stop(server: ChildProcess, signal?: NodeJS.Signals): Promise<void> {
  if (server.kill(signal)) await once(server, "exit");
}

export interface LocalBrokerOptions {
  /** By default, the `nats-server` on the PATH. */
  readonly program?: string;
  /** A configuration file. */
  readonly config?: string;
}

/** Starts `nats-server` with JetStream, on loopback, and by default on a free port. */
export function startLocalBroker(
  dir: string,
  port = -1,
  { program = "nats-server", config }: LocalBrokerOptions = {},
): Promise<LocalBroker> {
  // Debian keeps it where only root's PATH looks.
  const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` };
  const server = spawn(
    program,
    [...(config ? ["-c", config] : []), "-js", "-sd", dir, "-a", "127.0.0.1", "-p", String(port)],
    {
      env,
      stdio: ["ignore", "ignore", "pipe"],
    },
  );
  return new Promise((resolve, reject) => {
    let log = "";
    server.on("error", ({ message }) =>
      reject(
        new PretickError(
          `cannot start nats-server; install it, for example with apt, and put it on the PATH: ${message}`,
        ),
      ),
    );
    server.on("exit", () => reject(new PretickError(`nats-server did not start:\n${log}`)));
    server.stderr.on("data", (text) => {
      log = (log + text).slice(-10_000);
      const [, found] = /client connections on 127\.0\.0\.1:(\d+)[\s\S]*Server is ready/.exec(log) ?? [];
      if (found)
        resolve({ url: `nats://127.0.0.1:${found}`, port: Number(found), stop: (signal) => stop(server, signal) });
    });
  });
}
