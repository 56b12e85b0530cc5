import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:http2";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32 } from "node:zlib";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { decodeBundle } from "../../src/runtime/bundle.ts";
import { saveBundle } from "../../src/runtime/files.ts";
import { pretick } from "../support/command.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import { example, scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeShared, loadCases } from "../support/shared.ts";
import { execute } from "../support/tools.ts";
import { floats, LAGGED, modelFile, scaling, serve, summing } from "./server.ts";

const TOKEN = "0123456789abcdef";
const x = floats("x", [1, 2], [1, 2]);
const answer = (...data: unknown[]) => ({ status: 200, outputs: [{ data }] });
const refusal = (status: number, text: string) => ({ status, error: expect.stringContaining(text) });
const tick = (sequence_id: unknown, flags = {}, input = x) => ({
  inputs: [input],
  parameters: { sequence_id, ...flags },
});
const START = { sequence_start: true };

describe("pretick serve", () => {
  it("answers, names what is wrong with a request, counts both, and stops cleanly", async () => {
    const { http, infer, stop } = await serve(modelFile(scaling(2)), ["--max-request", "1"]);
    expect(await infer({ id: "a", inputs: [x] })).toEqual({
      status: 200,
      id: "a",
      model_name: "m",
      model_version: "1",
      outputs: [floats("y", [1, 2], [2, 4])],
    });
    const nested = '\ufeff{"inputs":[{"name":"x","datatype":"FP32","shape":[2,2],"data":[[NaN,1],["-Infinity",2]]}]}';
    expect(await infer(nested)).toMatchObject(answer("NaN", 2, "-Infinity", 4));

    const binary = { ...x, data: undefined, parameters: { binary_data_size: 8 } };
    const faults = [
      ["{", "not JSON"],
      [`{"NaN${'\\"'.repeat(200_000)}`, "not JSON"],
      [[], "must be an object"],
      [{ inputs: [] }, 'lacks the input "x"'],
      [{ inputs: [x, x] }, "given twice"],
      [{ inputs: [{ ...x, name: "__proto__" }] }, "no input '__proto__'"],
      [{ inputs: [{ ...x, datatype: "FP64" }] }, "must be FP32"],
      [{ inputs: [floats("x", [2], [1, 2])] }, "shape [-1, 2], not [2]"],
      [{ inputs: [floats("x", [2, 1], [1, 2])] }, "shape [2, 2], not [2, 1]"],
      [{ inputs: [floats("x", [0, 2], [])] }, "at least one"],
      [{ inputs: [floats("x", [1000, 2], [1, 2])] }, "takes 2000 elements, not 2"],
      [{ inputs: [floats("x", [2, 2], [[1, 2, 3], [4]])] }, "not nested as its shape"],
      [{ inputs: [floats("x", [1, 2], [1, null])] }, "element 1 is null"],
      [{ inputs: [binary] }, "0 bytes that are left"],
      [{ inputs: [x], outputs: [{ name: "z" }] }, "no output 'z'"],
      [{ inputs: [x], outputs: [{ name: "y", parameters: { classification: 1 } }] }, "not supported"],
      [tick(1, START), "--window or --state"],
    ] as const;
    for (const [body, text] of faults) expect(await infer(body)).toMatchObject(refusal(400, text));
    const raw = (bytes: number, length: string) =>
      infer(new Uint8Array(bytes), { "inference-header-content-length": length });
    const rawFaults = [
      [12, "0", "a multiple of 8 bytes, not 12"],
      [0, "0", "at least one"],
      [8, "", "a number up to 8"],
      [8, "0x0", "a number up to 8"],
    ] as const;
    for (const [bytes, length, text] of rawFaults) expect(await raw(bytes, length)).toMatchObject(refusal(400, text));
    expect(await infer(" ".repeat(2 ** 20 + 1))).toMatchObject(refusal(413, "1048576 bytes"));
    expect(await infer({ inputs: [x] }, { origin: "http://site.example" })).toMatchObject(refusal(403, "other sites"));

    const metrics = await (await fetch(`${http}/metrics`)).text();
    for (const [status, count] of Object.entries({ 200: 2, 400: faults.length + rawFaults.length, 403: 1, 413: 1 }))
      expect(metrics).toContain(`pretick_requests_total{protocol="http",status="${status}",model="m"} ${count}\n`);
    const { code, log } = await stop();
    expect(code).toBe(0);
    expect(log.split("\n").flatMap((line) => (line ? JSON.parse(line).msg : []))).toEqual(["listening", "stopping"]);
  });

  it("bounds large uploads, gives their room back, and survives broken gRPC calls", async () => {
    const { http, grpc, infer, stop } = await serve(modelFile(scaling(2)), ["--max-request", "1"]);
    const large = JSON.stringify({ inputs: [x] }).padEnd(100_000);
    const uploads = range(32).map(() => request(`${http}/v2/models/m/infer`, { method: "POST" }).on("error", () => {}));
    await Promise.all(uploads.map((upload) => new Promise((resolve) => upload.write(large, resolve))));
    await expect.poll(() => infer(large), { timeout: 20_000 }).toMatchObject(refusal(503, "overloaded"));
    expect(await infer({ inputs: [x] })).toMatchObject(answer(2, 4));
    for (const upload of uploads) upload.destroy();
    await expect.poll(() => infer(large), { timeout: 20_000 }).toMatchObject(answer(2, 4));

    const session = connect(`http://${grpc}`).on("error", () => {});
    onTestFinished(() => void session.destroy());
    const open = (headers = {}) =>
      session.request({
        ":method": "POST",
        ":path": "/inference.GRPCInferenceService/ModelInfer",
        "content-type": "application/grpc",
        ...headers,
      });
    const statusOf = (bytes: number[], headers = {}) =>
      new Promise((resolve) => {
        const call = open(headers).on("trailers", (trailers) => resolve(trailers["grpc-status"]));
        call.resume().end(Buffer.from(bytes));
      });
    for (const bytes of [[], [0, 0], [0, 0, 0, 0, 9, 1], [0, 0, 0, 0, 1, 0xff]])
      expect(await statusOf(bytes)).toBe("3");
    expect(await statusOf([0, 0xff, 0xff, 0xff, 0xff])).toBe("8");
    expect(await statusOf([0, 0, 0, 0, 0], { ":authority": "site.example" })).toBe("7");
    // A call that never finishes must not keep the server from stopping.
    open()
      .on("error", () => {})
      .write(Buffer.from([0]));
    expect(await statusOf([0, 0, 0, 0, 0])).toBe("5");
    expect(await stop()).toMatchObject({ code: 0, log: expect.not.stringContaining('"error"') });
  });

  it("refuses what would wait too long, and answers the rest", async () => {
    // WebAssembly runs a batch sample by sample, which takes many turns.
    const { infer } = await serve(modelFile(scaling(2)), ["--max-wait", "0", "--backend", "wasm"]);
    const batch = { inputs: [floats("x", [50_000, 2], Array(100_000).fill(1))] };
    await infer(batch);
    const results = await Promise.all(range(16).map(() => infer(batch)));
    expect(results).toContainEqual(refusal(503, "would wait more than 0 ms"));
    const answered = results.filter(({ status }) => status !== 503);
    expect(new Set(answered.flatMap(({ outputs }) => outputs[0].data))).toEqual(new Set([2]));
    expect(await infer({ inputs: [x] })).toMatchObject(answer(2, 4));
  });

  it.each(["model", "bundle"])("answers batches of any size from a %s, and builds nothing for them", async (kind) => {
    const cache = scratchFolder();
    vi.stubEnv("PRETICK_CACHE", cache);
    onTestFinished(() => void vi.unstubAllEnvs());
    const path = modelFile({ ...scaling(1), initializers: {}, inputs: { x: ["batch", 2], factor: [1] } });
    const bundle = join(scratchFolder(), "m.ptk");
    if (kind === "bundle") await pretick("build", path, "--output", bundle);
    const { infer } = await serve(kind === "bundle" ? bundle : path);
    const built = readdirSync(cache, { recursive: true });
    expect(built).not.toEqual([]);
    for (const size of [1, 2, 7, 200, 70_001]) {
      const values = range(2 * size);
      const { outputs } = await infer({ inputs: [floats("x", [size, 2], values), floats("factor", [1], [3])] });
      expect(JSON.stringify(outputs)).toBe(
        JSON.stringify([
          floats(
            "y",
            [size, 2],
            values.map((value) => 3 * value),
          ),
        ]),
      );
    }
    expect(readdirSync(cache, { recursive: true })).toEqual(built);
  });

  it("gives the right answer for a batch whose samples affect each other", async () => {
    const nodes = [node("most", "ReduceMax", "x"), node("y", "Sub", "x most")];
    const path = modelFile({ inputs: { x: ["assets", 1] }, nodes, outputs: ["y"] });
    const { infer } = await serve(path);
    writeFileSync(path, "what is served does not depend on the file any more");
    expect(await infer({ inputs: [floats("x", [2, 1], [1, 5])] })).toMatchObject(answer(-4, 0));
    expect(await infer({ inputs: [floats("x", [3, 1], [1, 5, 6])] })).toMatchObject(answer(-5, -1, 0));
    expect(await infer({ inputs: [floats("x", [1, 1], [1])] })).toMatchObject(answer(0));
  });

  it("gives the right answer where the first axis is time, and the lag shows only in longer requests", async () => {
    const { infer } = await serve(modelFile(LAGGED));
    const request = (rows: number) => ({ inputs: [floats("x", [rows, 1], range(rows + 1).slice(1))] });
    expect(await infer(request(3))).toMatchObject(answer(1, 2, 3));
    expect(await infer(request(8))).toMatchObject(answer(1, 2, 3, 4, 5, 5, 5, 5));
  });

  it("keeps sequences apart, bounds them, and swaps the model under them only if the new one works", async () => {
    const path = modelFile(summing(1));
    const { infer, post } = await serve(path, ["--state", "sum=next", "--max-sequences", "2"], TOKEN);
    expect(await infer(tick(1, START))).toMatchObject(answer(1, 2));
    expect(await infer(tick("b", START))).toMatchObject(answer(1, 2));
    expect(await infer(tick(3, START))).toMatchObject(refusal(429, "2 sequences are open"));
    expect(await infer(tick(1, START, floats("x", [3], [1, 2, 3])))).toMatchObject(refusal(400, "shape [1, 2]"));
    expect(await infer(tick(1, {}, floats("x", [2], ["NaN", 1])))).toMatchObject({
      ...answer("NaN", "NaN"),
      parameters: { sequence_status: "rejected" },
    });
    expect(await infer(tick(1))).toMatchObject(answer(2, 4));

    const load = (bytes: Uint8Array) => {
      writeFileSync(path, bytes);
      return post("repository/models/m/load");
    };
    expect(await load(writeModel(summing(10)).subarray(0, 50))).toMatchObject(refusal(400, "truncated"));
    expect(await load(writeModel(summing(Number.NaN)))).toMatchObject(refusal(400, "no finite answer"));
    expect(await infer(tick("b", START))).toMatchObject({ ...answer(1, 2), model_version: "1" });

    let loaded: unknown;
    let sum = 2;
    load(writeModel(summing(10))).then((result) => {
      loaded = result;
    });
    for (; !loaded; await sleep(20)) expect(await infer(tick(1))).toMatchObject(answer(++sum, 2 * sum));
    expect(loaded).toEqual({ status: 200 });
    const last = await infer(tick(1, { sequence_end: true }));
    expect(last).toMatchObject({ ...answer(++sum, 2 * sum), model_version: "1" });
    expect(await infer(tick(1))).toMatchObject(refusal(400, "not open"));
    expect(await infer(tick(3, START))).toMatchObject({ ...answer(10, 20), model_version: "2" });
  });

  it("takes early inputs at the start of a sequence, and whenever they change", async () => {
    const path = modelFile({ ...summing(1), initializers: {}, inputs: { x: [1, 2], sum: [1, 2], factor: [1] } });
    const { infer } = await serve(path, ["--state", "sum=next", "--early", "factor"]);
    const withFactor = (factor: number, flags = {}) => ({
      ...tick(1, flags),
      inputs: [x, floats("factor", [1], [factor])],
    });
    expect(await infer(tick(1, START))).toMatchObject(refusal(400, 'lacks the input "factor"'));
    expect(await infer(withFactor(10, START))).toMatchObject(answer(10, 20));
    expect(await infer(tick(1))).toMatchObject(answer(20, 40));
    expect(await infer(withFactor(1))).toMatchObject(answer(21, 42));
  });

  it("serves a bundle, ends idle sequences, and outlives a model that crashes", async () => {
    const bundle = join(scratchFolder(), "my model.v2.ptk");
    await pretick("build", modelFile(summing(1)), "--state", "sum=next", "--output", bundle);
    const { infer, post, model, http } = await serve(bundle, ["--sequence-idle", "50ms"], TOKEN);
    expect(model).toBe("my model.v2");
    expect(await infer(tick(1, START))).toMatchObject(answer(1, 2));
    const metrics = async () =>
      (await fetch(`${http}/metrics`, { headers: { authorization: `Bearer ${TOKEN}` } })).text();
    await expect.poll(metrics, { timeout: 20_000 }).toMatch(/^pretick_sequences\{.*\} 0$/m);
    expect(await infer(tick(1))).toMatchObject(refusal(400, "idle for 0.05 s"));

    const source = scratchFile("crash.c", "#include <signal.h>\nint pretick_run(void) { return raise(SIGKILL); }\n");
    execute(dirname(source), "cc", "-shared", "-fPIC", source, "-o", `${source}.so`);
    const [good] = decodeBundle(readFileSync(bundle), crc32);
    const manifest = { ...good.manifest, stream: undefined };
    await saveBundle(bundle, [{ ...good, manifest, code: readFileSync(`${source}.so`) }]);
    expect(await post(`repository/models/${model}/load`)).toMatchObject(refusal(400, "crashed, with SIGKILL"));
    expect(await infer(tick(1, START))).toMatchObject({ ...answer(1, 2), model_version: "1" });
    expect(await metrics()).toMatch(/^pretick_failed_loads_total\{.*\} 1$/m);
  });

  it("does not start with a missing model, or on an open address without a token", async () => {
    await expect(serve("missing.onnx")).rejects.toThrow(/^pretick: cannot read the model/);
    await expect(serve(example("signal.onnx"), ["--host", "0.0.0.0"])).rejects.toThrow(/^pretick: .* needs a token/);
  });
});

describeShared("pretick serve, on real models", () => {
  it.each(["lightgbm_missing_types", "sklearn_logistic"])("answers all the runs of %s as one batch", async (wanted) => {
    const [{ path, runs, atol, rtol }] = loadCases().filter(({ name }) => name === wanted);
    const stack = (side: "inputs" | "outputs", name: string) =>
      runs.flatMap((run) => Array.from(run[side][name].data as Float32Array, Number));
    const { infer, http, model } = await serve(path);
    const metadata = JSON.parse(await (await fetch(`${http}/v2/models/${model}`)).text());
    const [{ name, datatype, shape }] = metadata.inputs;
    expect(shape[0]).toBe(-1);
    const data = stack("inputs", name).map((value) => (Number.isFinite(value) ? value : String(value)));
    const { outputs } = await infer({ inputs: [{ name, datatype, shape: shape.with(0, runs.length), data }] });
    expect(outputs).toHaveLength(Object.keys(runs[0].outputs).length);
    for (const output of outputs)
      for (const [i, value] of stack("outputs", output.name).entries())
        expect(Math.abs(output.data[i] - value)).toBeLessThanOrEqual(atol + rtol * Math.abs(value));
  });
});
