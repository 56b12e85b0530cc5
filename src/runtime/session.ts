import type { TypedArray } from "../base/tensor.ts";
import { BACKING, type Executable } from "./executable.ts";
import type { Port } from "./manifest.ts";
import { type Arrays, copyAll, kernelTicksOf, viewsOf } from "./ports.ts";
import type { Values } from "./values.ts";

/** The memory for running a model on whole inputs. It remembers nothing of earlier runs. */
export class Session<Data extends TypedArray = Float32Array> {
  /** Write into these arrays, then call `run()`. */
  readonly inputs: Arrays<Data>;
  /** Each run overwrites these arrays. */
  readonly outputs: Arrays<Data>;
  /** With the `profile` option, the clock ticks spent so far in each kernel of `model.explain()`. */
  readonly kernelTicks: BigUint64Array | undefined;
  readonly #ports: readonly Port[];
  readonly #run: () => number;

  constructor(executable: Executable) {
    const { manifest } = executable;
    const memory = executable.allocate(manifest.memoryBytes);
    this.#ports = manifest.inputs;
    this.#run = executable.bind("run", memory);
    this.inputs = viewsOf(memory, manifest.inputs);
    this.outputs = viewsOf(memory, manifest.outputs);
    this.kernelTicks = kernelTicksOf(memory, manifest, 0, manifest.report.kernels.length);
    BACKING.set(this, { executable, memory });
    Object.freeze(this);
  }

  /** Computes `outputs` from `inputs`, and allocates nothing. Given `values` for every input, copies them in first. */
  run(values?: Readonly<Record<string, Values>>): Arrays<Data> {
    if (values !== undefined) copyAll("run", values, this.#ports, this.inputs);
    this.#run();
    return this.outputs;
  }
}
