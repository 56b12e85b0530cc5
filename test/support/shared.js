// Loaders for the models in ../shared, which CI has and a fresh clone does not.
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, describe, it } from "vitest";
import { formatShape, isFloat, sameShape, tensorOf } from "../../src/base/tensor.js";
import { decodeModel } from "../../src/formats/onnx/schema.js";
import { readTensor } from "../../src/formats/onnx/tensor.js";
export const SHARED = fileURLToPath(new URL("../../../shared", import.meta.url));
/** A suite that needs ../shared. Without it the suite is skipped, except in CI, where it fails. */
export function describeShared(title, suite) {
  describe(title, () => {
    if (existsSync(SHARED)) return suite();
    it("needs ../shared", ({ skip }) => {
      skip(process.env.CI !== "true", "../shared is absent");
      throw new Error("../shared is absent, but CI must run these tests");
    });
  });
}
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const foldersIn = (path) =>
  readdirSync(path, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => name)
    .sort();
/** Runs in ONNX's test-data layout, where tensors go by their position in the model. */
function storedRuns(folder) {
  const { graph } = decodeModel(readFileSync(join(folder, "model.onnx")));
  return foldersIn(folder).map((set) => {
    const load = (kind, values = []) =>
      Object.fromEntries(
        values.map(({ name }, i) => [name, readTensor(readFileSync(join(folder, set, `${kind}_${i}.pb`)))]),
      );
    return { inputs: load("input", graph?.inputs), outputs: load("output", graph?.outputs) };
  });
}
function streaming({ window, axis = 1, state = {} }) {
  return { window: window ? { [window]: axis } : {}, state };
}
/** The zoo's neural networks: all its models but the trees. */
export const zooNetworks = () => foldersIn(join(SHARED, "zoo/models")).filter((name) => name !== "gbt");
export function loadZoo(name) {
  const folder = join(SHARED, "zoo/models", name);
  const facts = streaming(readJson(join(folder, "case.json")));
  return { name, path: join(folder, "model.onnx"), ...facts, atol: 3e-5, rtol: 3e-5, runs: storedRuns(folder) };
}
function fromJson(tensors) {
  return Object.fromEntries(
    Object.entries(tensors).map(([name, { dtype, dims, data }]) => [
      name,
      tensorOf(dtype === "float16" ? "float32" : dtype, dims, data.map(Number)),
    ]),
  );
}
export function loadCases(root = join(SHARED, "cases"), wanted = /./) {
  const names = foldersIn(root).filter((name) => wanted.test(name));
  return names.map((name) => {
    const file = readJson(join(root, name, "case.json"));
    const runs = file.runs.map(({ inputs, outputs }) => ({ inputs: fromJson(inputs), outputs: fromJson(outputs) }));
    const { model, shapes, atol, rtol } = file;
    return { name, path: join(root, name, model), shapes, ...streaming(file), atol, rtol, runs };
  });
}
/** Unpacks ONNX's operator tests for the length of the enclosing suite. The tolerance is that of ONNX's own runner. */
export function openConformance() {
  const root = mkdtempSync(join(tmpdir(), "pretick-conformance-"));
  afterAll(() => rmSync(root, { recursive: true }));
  execFileSync("tar", ["-xf", join(SHARED, "conformance/onnx-1.21-node-tests.tar.xz"), "-C", root]);
  return {
    names: readFileSync(join(SHARED, "conformance/in-scope.txt"), "utf8").trim().split("\n"),
    load: (name) => {
      const folder = join(root, "node", name);
      return {
        name,
        path: join(folder, "model.onnx"),
        ...streaming({}),
        atol: 1e-7,
        rtol: 1e-3,
        runs: storedRuns(folder),
      };
    },
  };
}
/** Reads the files that lie beside a model. */
export const besideModel = (path) => (location) => readFileSync(join(dirname(path), location));
/** The first way in which each output is wrong. Integers must be exact, and NaN must meet NaN. */
export function mismatches(actual, expected, { atol, rtol }) {
  return Object.entries(expected).flatMap(([name, want]) => {
    const got = actual[name];
    if (!got) return `${name} is missing`;
    if (got.dtype !== want.dtype || !sameShape(got.dims, want.dims))
      return `${name} is ${got.dtype} ${formatShape(got.dims)}, not ${want.dtype} ${formatShape(want.dims)}`;
    const close = (a, b) => Object.is(a, b) || (Number.isFinite(b) && Math.abs(a - b) <= atol + rtol * Math.abs(b));
    const wrong = want.data.findIndex((value, i) =>
      isFloat(want.dtype) ? !close(Number(got.data[i]), Number(value)) : got.data[i] !== value,
    );
    return wrong < 0 ? [] : `${name}[${wrong}] is ${got.data[wrong]}, not ${want.data[wrong]}`;
  });
}
