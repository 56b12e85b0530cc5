import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { node } from "../support/onnx-writer.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { describeWith, execute } from "../support/tools.ts";
import { modelFile, scaling, serve } from "./server.ts";

const PYTHON = process.env.PRETICK_ORACLES ?? "python3";

async function check(name: string, facts: object) {
  const script = join(import.meta.dirname, "triton_client.py");
  expect((await promisify(execFile)(PYTHON, [script, name, JSON.stringify(facts)])).stdout).toBe("passed\n");
}

describeWith(
  [`${PYTHON} -c "import tritonclient.grpc, tritonclient.http, grpc_health"`, "openssl version"],
  "tritonclient",
  () => {
    it("gets metadata, every type of tensor, batches and refusals", async () => {
      const dtypes = ["float32", "float64", "int64", "int8", "bool"] as const;
      const path = modelFile({
        inputs: Object.fromEntries(dtypes.map((dtype) => [dtype, { dtype, dims: ["batch", 2] }])),
        nodes: dtypes.map((dtype) => node(`${dtype}_out`, "Identity", dtype)),
        outputs: dtypes.map((dtype) => `${dtype}_out`),
      });
      const server = await serve(path);
      await check("echo", server);
      expect(await server.stop()).toMatchObject({ code: 0, log: expect.not.stringContaining('"error"') });
    });

    it("gets raw binary answers, final responses, and health until the server stops", async () => {
      const server = await serve(modelFile(scaling(2)));
      await check("extensions", server);
      expect(await server.closed).toEqual([0, null]);
    });

    describeShared("with a window", () => {
      it("gets PyTorch's answers from sequences", async () => {
        const folder = join(SHARED, "cases/causal_transformer");
        const server = await serve(join(folder, "model.onnx"), ["--window", "x", "--shape", "x=1,10,6"]);
        await check("window", { ...server, case: join(folder, "case.json") });
      });
    });

    it("needs the token, over TLS, and can then load the model", async () => {
      const [folder, token] = [scratchFolder(), "0123456789abcdef"];
      const request =
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key -out cert -subj /CN=test";
      execute(folder, "openssl", ...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1");
      const [cert, key] = [join(folder, "cert"), join(folder, "key")];
      const flags = ["--tls-cert", cert, "--tls-key", key, "--token-file", scratchFile("token", `${token}\n`)];
      const server = await serve(modelFile(scaling(2)), flags);
      await check("guarded", { ...server, cert, token });
      expect((await server.stop()).log).not.toContain(token);
    });
  },
);
