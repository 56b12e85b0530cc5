import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { range } from "../src/base/lists.ts";
import { sizeOf, type TypedArray } from "../src/base/tensor.ts";
import { readTensor } from "../src/formats/onnx/tensor.ts";
import type { CompileOptions, TensorInfo } from "../src/index.ts";
import { randomNormal } from "../src/timing/latency.ts";

/** A folder in ONNX's test-data layout. */
export interface ZooModel {
  readonly name: string;
  readonly path: string;
  /** The LightGBM file that the model was converted from, if any. */
  readonly booster?: string;
  /** Tensors go by their position in the model. */
  readonly runs: readonly Record<"inputs" | "outputs", readonly TypedArray[]>[];
}

const ZOOS = ["../../shared/zoo/models", "zoo/models"].map((path) => join(import.meta.dirname, path));

const holdsModel = (folder: string): boolean => existsSync(join(folder, "model.onnx"));

export const hasModel = (name: string): boolean => ZOOS.some((zoo) => holdsModel(join(zoo, name)));

function listed(folder: string, prefix: string): string[] {
  const names = readdirSync(folder).filter((name) => name.startsWith(prefix));
  return names.sort(new Intl.Collator("en", { numeric: true }).compare).map((name) => join(folder, name));
}

function load(folder: string): ZooModel {
  const tensors = (set: string, prefix: string): TypedArray[] =>
    listed(set, prefix).map((file) => readTensor(readFileSync(file)).data);
  return {
    name: basename(resolve(folder)),
    path: join(folder, "model.onnx"),
    booster: listed(folder, "model.txt").at(0),
    runs: listed(folder, "test_data_set_").map((set) => ({
      inputs: tensors(set, "input_"),
      outputs: tensors(set, "output_"),
    })),
  };
}

/** Each choice is a name in the zoo, a model's folder, or a folder of those. With none, the whole zoo. */
export function findModels(choices: readonly string[]): ZooModel[] {
  return (choices.length > 0 ? choices : [""]).flatMap((choice) => {
    const folder = [...ZOOS.map((zoo) => resolve(zoo, choice)), choice].find((path) => existsSync(path));
    if (!folder) throw new Error(`no models found: export them with "python bench/zoo/export.py ${choice}"`);
    const folders = holdsModel(folder) ? [folder] : listed(folder, "");
    return folders.filter(holdsModel).map(load);
  });
}

/** Every input beside a window is early: they are the TFT's static features and known future. */
export function streamOptions({ path }: ZooModel): CompileOptions | undefined {
  const { window, state = {}, inputs } = JSON.parse(readFileSync(join(dirname(path), "case.json"), "utf8"));
  if (window) return { window: { [window]: 1 }, early: Object.keys(inputs).filter((name) => name !== window) };
  return Object.keys(state).length > 0 ? { state } : undefined;
}

/** Standard normal values for each tensor, as the zoo's weights expect. */
export function randomSamples(tensors: readonly TensorInfo[], count: number): Record<string, Float32Array>[] {
  return range(count).map(() =>
    Object.fromEntries(tensors.map(({ name, dims }) => [name, new Float32Array(sizeOf(dims)).map(randomNormal)])),
  );
}
