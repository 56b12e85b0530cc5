// Loads a pipeline's code, native or WebAssembly, and gives it memory.
import koffi from "koffi";
import { defined } from "../../base/errors.ts";
import { isWasm } from "../../base/machine.ts";
import { openLibrary } from "../../runtime/native/library.ts";
import { allocateSparse, placeWeights } from "../../runtime/native/memory.ts";
import {
  type CellName,
  type LevelsLayout,
  PIPELINE_ENTRIES,
  type PipelineEntry,
  type PipelineManifest,
} from "../../runtime/pipeline-manifest.ts";
import { EXTERNAL_IMPORT, HEAT } from "../../runtime/wasm/abi.ts";
import { Arena } from "../../runtime/wasm/arena.ts";
import { engine } from "../../runtime/wasm/engine.ts";
import type { PipelineArtifact } from "./compile.ts";

/** JavaScript that the generated code calls. It gets the number that was bound with it, and must not throw. */
export type Callback = (purpose: number) => number;

/** The callback of the pipeline that is running. Native code has few slots for callbacks, so all share one. */
let running: Callback | undefined;
let callbackAddress: bigint | undefined;
const callBack = (purpose: number): number => defined(running)(purpose);

/** An entry point. It is given its memory's `handle`. */
type Entry = (handle: bigint) => number;
export type PipelineEntries = Readonly<Record<PipelineEntry, Entry>>;

const entriesOf = (create: (symbol: string) => Entry): PipelineEntries =>
  Object.fromEntries(
    Object.entries(PIPELINE_ENTRIES).map(([name, symbol]) => [name, create(symbol)]),
  ) as PipelineEntries;

interface Placed {
  readonly bytes: Uint8Array;
  readonly address: number;
  readonly handle: bigint;
  readonly entries: PipelineEntries;
}

/** One pipeline's memory, with the code bound to it. */
export class PipelineMemory {
  readonly bytes: Uint8Array;
  readonly address: number;
  /** Views of it all. An int64 that is small and not negative can be read and written as its low half. */
  readonly floats: Float64Array;
  readonly halves: Int32Array;
  readonly longs: BigInt64Array;
  readonly isNative: boolean;
  /** For `call`. Native pipelines share them, since a closure for each would be a cache miss on each tick. */
  readonly entries: PipelineEntries;
  /** Set it before the code is given something to call back for. */
  callback: Callback | undefined = undefined;
  readonly #cells: PipelineManifest["cells"];
  readonly #handle: bigint;

  constructor(placed: Placed, { cells, machine }: PipelineManifest) {
    const { buffer, byteOffset, length } = placed.bytes;
    this.bytes = placed.bytes;
    this.address = placed.address;
    this.floats = new Float64Array(buffer, byteOffset, length >>> 3);
    this.halves = new Int32Array(buffer, byteOffset, length >>> 2);
    this.longs = new BigInt64Array(buffer, byteOffset, length >>> 3);
    this.isNative = !isWasm(machine.instructionSet);
    this.#cells = cells;
    this.entries = placed.entries;
    this.#handle = placed.handle;
  }

  call(entry: Entry): number {
    if (this.callback === undefined) return entry(this.#handle);
    const outer = running;
    running = this.callback;
    const result = entry(this.#handle);
    running = outer;
    return result;
  }

  /** For a cell that is an int64. */
  set(cell: CellName, value: number): void {
    this.longs[this.#cells[cell] / 8] = BigInt(value);
  }

  get(cell: CellName): number {
    return Number(this.longs[this.#cells[cell] / 8]);
  }

  floatsAt(offset: number, length: number): Float64Array {
    return this.floats.subarray(offset / 8, offset / 8 + length);
  }

  /** Gives the code a function to call, with its two arguments. */
  setCall(offset: number, address: number, first: number, second: number): void {
    this.longs[offset / 8] = BigInt(address);
    this.longs[offset / 8 + 1] = BigInt(first);
    this.longs[offset / 8 + 2] = BigInt(second);
  }

  /** Makes that function `callback`. */
  setCallback(offset: number, purpose: number): void {
    if (this.isNative)
      callbackAddress ??= BigInt(
        koffi.register(callBack, koffi.pointer(koffi.proto("int32_t", ["uintptr_t", "uintptr_t"]))),
      );
    this.setCall(offset, this.isNative ? Number(callbackAddress) : 0, purpose, 0);
  }
}

/** All the pipelines of one plan share it. */
export class PipelineExecutable {
  readonly manifest: PipelineManifest;
  readonly #place: (byteLength: number) => Placed;

  private constructor(manifest: PipelineManifest, place: (byteLength: number) => Placed) {
    this.manifest = manifest;
    this.#place = place;
  }

  static async load(artifact: PipelineArtifact): Promise<PipelineExecutable> {
    const { manifest } = artifact;
    return new PipelineExecutable(
      manifest,
      isWasm(manifest.machine.instructionSet) ? await loadWasm(artifact) : loadNative(artifact),
    );
  }

  /** Zeros. Pages that the code never touches cost nothing. */
  allocate(byteLength: number): PipelineMemory {
    return new PipelineMemory(this.#place(byteLength), this.manifest);
  }
}

function loadNative({ code, weights }: PipelineArtifact): (byteLength: number) => Placed {
  const library = openLibrary(code);
  const constants = placeWeights(weights);
  const entries = entriesOf((symbol) => {
    const entry = library.func(symbol, "int32_t", ["void *", "void *"]);
    return (handle) => entry(constants.address, handle);
  });
  return (byteLength) => {
    const { bytes, address } = allocateSparse(byteLength);
    return { bytes, address: Number(address), handle: address, entries };
  };
}

async function loadWasm({ code, weights }: PipelineArtifact): Promise<(byteLength: number) => Placed> {
  const module = await engine.compile(new Uint8Array(code));
  let optimized = false;
  return (byteLength) => {
    const arena = new Arena(weights, byteLength);
    const { module: name } = EXTERNAL_IMPORT;
    const own = {
      ...Reflect.get(arena.imports, name),
      [EXTERNAL_IMPORT.name]: (_: number, purpose: number) => callBack(purpose),
    };
    const { exports } = new engine.Instance(module, { ...arena.imports, [name]: own });
    if (!optimized) exports[HEAT]();
    optimized = true;
    const bytes = defined(arena.take(byteLength));
    const entries = entriesOf((symbol) => {
      const call = exports[symbol];
      return () => call(bytes.byteOffset);
    });
    return { bytes, address: bytes.byteOffset, handle: 0n, entries };
  };
}

/** The best levels of a book, best first. Past the last, prices are NaN and sizes 0. */
export type Levels = Readonly<Record<Exclude<keyof LevelsLayout, "depth">, Float64Array>>;

export const levelsAt = (memory: PipelineMemory, layout: LevelsLayout): Levels => ({
  bidPrices: memory.floatsAt(layout.bidPrices, layout.depth),
  bidSizes: memory.floatsAt(layout.bidSizes, layout.depth),
  askPrices: memory.floatsAt(layout.askPrices, layout.depth),
  askSizes: memory.floatsAt(layout.askSizes, layout.depth),
});
