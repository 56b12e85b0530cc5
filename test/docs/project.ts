import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ROOT, scratchFolder } from "../support/scratch.ts";

export const PYTHON = process.env.PRETICK_PYTHON ?? "python3";

/** A user's folder, with the examples, and the build installed as the package. */
export function newProject(): string {
  const folder = scratchFolder();
  const [installed, bin] = ["pretick", ".bin"].map((name) => join(folder, "node_modules", name));
  for (const made of [installed, bin]) mkdirSync(made, { recursive: true });
  cpSync(join(ROOT, "package.json"), join(installed, "package.json"));
  symlinkSync(join(ROOT, "build"), join(installed, "dist"));
  symlinkSync(join(ROOT, "include"), join(installed, "include"));
  symlinkSync(join(ROOT, "node_modules/.bin/esbuild"), join(bin, "esbuild"));
  symlinkSync(join(ROOT, "node_modules/tsx"), join(folder, "node_modules/tsx"));
  writeFileSync(join(bin, "pretick"), `#!/bin/sh\nexec node "${installed}/dist/cli/main.js" "$@"\n`, { mode: 0o755 });
  writeFileSync(join(bin, "python"), `#!/bin/sh\nPATH='${process.env.PATH}' exec "${PYTHON}" "$@"\n`, { mode: 0o755 });
  cpSync(join(ROOT, "examples"), join(folder, "examples"), { recursive: true });

  // So an example that forgets --synthetic fails, instead of calling the exchange.
  const pipeline = join(folder, "examples/binance/pipeline.json");
  writeFileSync(pipeline, JSON.stringify({ ...JSON.parse(readFileSync(pipeline, "utf8")), feed: undefined }));
  return folder;
}

/**
 * Runs a shell command to its end; or, given `ready`, until it has printed that. It must then last as long as the test,
 * and is stopped by its process group's id.
 */
export async function run(folder: string, command: string, ready?: RegExp): Promise<void> {
  const { HOME, PATH, PRETICK_CACHE } = process.env;
  // Bash takes a socket on its input for a remote login, and ~/.bashrc would then put other programs first.
  const child = spawn("bash", ["--norc", "-o", "pipefail", "-c", command], {
    cwd: folder,
    detached: true,
    env: {
      HOME,
      PRETICK_CACHE,
      PATH: `${folder}/node_modules/.bin:${PATH}:/usr/sbin`,
      PYTHONPATH: join(ROOT, "python"),
      PRETICK_DIST: join(ROOT, "build"),
      OMP_NUM_THREADS: "1",
      npm_config_offline: "true",
    },
  });
  let output = "";
  const failure = (what: string) => new Error(`\`${command}\` ${what}:\n${output}`);
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  const closed = once(child, "close");
  const listening = new Promise<void>((resolve) => {
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => {
        if (ready?.test(output + text)) resolve();
        output = (output + text).slice(-4000);
      });
  });
  onTestFinished(async () => {
    if (!isRunning()) {
      if (ready) throw failure("ended by itself");
      return;
    }
    process.kill(-(child.pid as number), "SIGTERM");
    await closed;
  });
  await Promise.race([closed, listening]);
  if (!isRunning() && (ready || child.exitCode !== 0))
    throw failure(`exited with ${child.exitCode ?? child.signalCode}`);
}
