import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import type { Command } from "commander";
import { expect, onTestFinished, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { startLocalBroker } from "../../src/fleet/local-broker.ts";
import { floats, scaling } from "../server/server.ts";
import { writeModel } from "../support/onnx-writer.ts";
import { ROOT, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

/** `.ci/nodes` names it first. */
const [NODE] = (process.env.PRETICK_NODES ?? process.execPath).split(delimiter);
const OLDEST = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).engines.node.replace(">=", "v");

const namesOf = (command: Command): string[] =>
  command.commands.flatMap((child) =>
    child.commands.length === 0 ? child.name() : namesOf(child).map((name) => `${child.name()} ${name}`),
  );

/** The built package in a folder of its own, and the command lines that were run there. */
function install() {
  const cwd = scratchFolder();
  cpSync(join(ROOT, "build"), join(cwd, "dist"), { recursive: true });
  cpSync(join(ROOT, "package.json"), join(cwd, "package.json"));
  for (const name of ["node_modules", "examples", "test"]) symlinkSync(join(ROOT, name), join(cwd, name));
  const lines: string[] = [];
  const argsOf = (line: string) => {
    lines.push(line);
    return ["dist/cli/main.js", ...line.split(" "), "--json"];
  };

  const run = async (line: string) => JSON.parse((await promisify(execFile)(NODE, argsOf(line), { cwd })).stdout);

  /** Waits until a command that stays has printed `ready`. */
  async function start(line: string, ready: RegExp) {
    const child = spawn(NODE, argsOf(line), { cwd });
    const closed = once(child, "close");
    const stop = () => {
      child.kill();
      return closed;
    };
    onTestFinished(async () => void (await stop()));
    let printed = "";
    const [, found] = await new Promise<string[]>((resolve, reject) => {
      void closed.then(() => reject(new Error(`${line} ended:\n${printed}`)));
      for (const stream of [child.stdout, child.stderr])
        stream.on("data", (text) => {
          printed += text;
          const match = ready.exec(printed);
          if (match) resolve(match);
        });
    });
    return { found, stop: async () => expect(await stop(), printed).toEqual([0, null]) };
  }
  return { cwd, lines, run, start };
}

const TOOLS = [`"${NODE}" --version | grep -F ${OLDEST}.`, 'PATH="$PATH:/usr/sbin" nats-server --version'];

describeWith(TOOLS, "on the oldest Node that package.json allows", () => {
  test("every command runs", { timeout: 400_000 }, async () => {
    const { cwd, lines, run, start } = install();
    const features = ["imbalance(1)", "spread"];
    const pipeline = { name: "p", features, labels: ["10ms"], model: { file: "m.onnx" } };
    writeFileSync(join(cwd, "features.json"), JSON.stringify({ ...pipeline, model: undefined }));
    writeFileSync(join(cwd, "p.json"), JSON.stringify(pipeline));
    writeFileSync(join(cwd, "double.onnx"), writeModel(scaling(2)));

    const checked = await run("run examples/signal.onnx -i examples/ticks.csv --expect examples/odds.json -o y.npz");
    expect(checked).toMatchObject({ passed: true });
    await run("build examples/signal.onnx -o signal.ptk");
    await run("bench signal.ptk --time 5ms");
    await run("inspect signal.ptk");
    await run("quantize examples/signal.onnx --data examples/history.csv --precision float16");
    await run("generate test/generate/models/gpt2 --prompt hello --max-tokens 2");
    await run("replay features.json --synthetic --features-out rows.csv");
    await run("train mlp --data rows.csv --predict label(10ms) --hidden 4 --epochs 1 -o m.onnx");

    const server = await start("serve double.onnx --port 0", /"http":"([^"]+)"/);
    const body = JSON.stringify({ inputs: [floats("x", [2, 2], [1, 2, 3, 4])] });
    const response = await fetch(`${server.found}/v2/models/double/infer`, { method: "POST", body });
    expect(await response.json()).toMatchObject({ outputs: [{ data: [2, 4, 6, 8] }] });
    await server.stop();

    const broker = await startLocalBroker(join(cwd, "broker"));
    onTestFinished(() => broker.stop());
    const fleet = (line: string) => run(`fleet ${line} --broker ${broker.url}`);
    await run("fleet init prod");
    const joining = `--trust pretick-fleet/keyring.json --broker ${broker.url} --federate`;
    const node = await start(
      `serve p.json --name a --synthetic --no-signals --record recording ${joining}`,
      /"key":"([^"]+)"/,
    );
    await fleet(`enroll a=${node.found}`);
    await fleet("keys --add second");
    const lax = "--steps none --min-ticks 100 --p99 1s --quality none --max-disagreement 100%";
    for (const threshold of [0.1, 0.2]) {
      writeFileSync(join(cwd, "next.json"), JSON.stringify({ ...pipeline, model: { file: "m.onnx", threshold } }));
      expect(await fleet(`rollout next.json ${lax}`)).toMatchObject({ stage: "done" });
    }
    await fleet("rollback p");
    await fleet("status");
    // A round may well fail its checks with one young node. It must get as far as saying so.
    const round = await fleet(`round p --epochs 1 ${lax}`).catch(({ stdout }) => JSON.parse(stdout));
    expect(round).toHaveProperty("round");
    await fleet("rollout p.json --no-wait --hold 1h");
    await fleet("abort p");
    const control = await start(`fleet control --port 0 --broker ${broker.url}`, /"dashboard":"([^"]+)"/);
    expect((await fetch(control.found)).status).toBe(200);
    await control.stop();
    await node.stop();
    expect(await run("verify recording --dir pretick-node")).toMatchObject({ verdict: "equal" });
    await (await start("fleet demo --nodes 1 --port 0", /"dashboard"/)).stop();

    const missed = namesOf(createProgram()).filter((name) => !lines.some((line) => line.startsWith(`${name} `)));
    expect(missed).toEqual([]);
  });
});
