import koffi, { type LibraryHandle } from "koffi";
import { PretickError } from "../../base/errors.ts";
import { getOrAdd } from "../../base/lists.ts";
import type { TypedArray } from "../../base/tensor.ts";
import type { Artifact } from "../bundle.ts";
import {
  checkStatus,
  type EntryName,
  type Executable,
  FailedCheck,
  refuseDisposed,
  type SeriesCall,
} from "../executable.ts";
import { saveBundle } from "../files.ts";
import { ENTRIES, type Manifest, SERIES_ENTRIES, SERIES_FIELDS, SETTLE } from "../manifest.ts";
import { atRow, stepBytesOf } from "../series.ts";
import { openLibrary, startThreads } from "./library.ts";
import { allocateSession, type NativeBlock, placeWeights } from "./memory.ts";

interface Loaded {
  readonly library: LibraryHandle;
  readonly weights: NativeBlock;
  /** The manifest's `failures` as JSON, where another thread can read them. */
  readonly failures: NativeBlock;
  readonly artifact: Artifact;
}

/** Of all that koffi takes for a pointer, a bigint made in advance costs least. */
type Entry = (weights: bigint, memory: bigint) => number;

const HOLD_MILLISECONDS = 1000;

const addressOf = (array?: TypedArray): bigint => (array?.length ? koffi.address(array) : 0n);

/** A shared library, called through koffi. */
export class NativeExecutable implements Executable<NativeBlock> {
  readonly manifest: Manifest;
  #loaded: Loaded | undefined;
  #settle: ((memory: bigint) => void) | undefined;
  /** The memory that another thread may still be working on. */
  #busy: NativeBlock | undefined;
  readonly #entries = new Map<string, Entry>();

  constructor(artifact: Artifact, pin: readonly number[] = []) {
    const { code, manifest } = artifact;
    const library = openLibrary(code);
    const names = (Object.keys(ENTRIES) as EntryName[]).filter(
      (name) => name !== "prepareStep" || manifest.stream?.sliced,
    );
    for (const name of manifest.stream ? names : (["run"] as const))
      this.#entries.set(name, library.func(ENTRIES[name], "int32_t", ["void *", "void *"]));
    if (manifest.threads > 1) {
      startThreads(library, pin);
      this.#settle = library.func(SETTLE, "void", ["void *"]);
    }
    this.manifest = manifest;
    const weights = placeWeights(artifact.weights);
    const failures = placeWeights(Buffer.from(JSON.stringify(manifest.failures)));
    // Copies, since the originals may be views of a much larger bundle.
    this.#loaded = {
      library,
      weights,
      failures,
      artifact: { ...artifact, code: new Uint8Array(code), weights: weights.bytes },
    };
  }

  allocate(byteLength: number): NativeBlock {
    return allocateSession(byteLength);
  }

  bind(name: EntryName, memory: NativeBlock): () => number {
    const entry = this.#entries.get(name) as Entry;
    return () => checkStatus(entry(this.requireLoaded().weights.address, memory.address), this.manifest);
  }

  loop(name: keyof typeof SERIES_ENTRIES, call: SeriesCall<NativeBlock>): void {
    const { library, weights } = this.requireLoaded();
    const { series, answers, memory } = call;
    const entry = getOrAdd(this.#entries, name, () =>
      library.func(SERIES_ENTRIES[name], "int32_t", ["void *", "void *"]),
    );
    // The caller may have transferred or shrunk an array while it waited for the last call.
    if (series.columns.some((column) => column && column.data.length < Math.max(1, series.rows * column.step)))
      throw new PretickError("an input's array has been transferred or shortened while it was in use");
    const fields = { ...call, rows: series.rows, memory: memory.address };
    const table = BigUint64Array.from(
      [
        ...SERIES_FIELDS.map((field) => fields[field]),
        ...series.columns.flatMap((column) => [addressOf(column?.data), column ? stepBytesOf(column) : 0]),
        ...this.manifest.outputs.map((output) => addressOf(answers[output.name])),
      ],
      BigInt,
    );
    const status = entry(weights.address, koffi.address(table));
    if (status === 0) return;
    const lead = name === "predict" ? Math.max(0, (this.manifest.stream?.report.windowRows ?? 0) - 1) : 0;
    throw atRow(new FailedCheck(status, this.manifest.failures), Number(table[SERIES_FIELDS.indexOf("first")]) + lead);
  }

  holdWhileBusy(memory: NativeBlock): void {
    if (this.#busy === undefined) setTimeout(() => this.#release(), HOLD_MILLISECONDS).unref();
    this.#busy = memory;
  }

  #release(): void {
    if (this.#busy) this.#settle?.(this.#busy.address);
    this.#busy = undefined;
  }

  async save(path: string | URL): Promise<void> {
    await saveBundle(path, [this.requireLoaded().artifact]);
  }

  requireLoaded(): Loaded {
    return this.#loaded ?? refuseDisposed();
  }

  /** The system counts references to a library, so other models with the same code keep running. */
  unload(): void {
    this.#release();
    this.#loaded?.library.unload();
    this.#loaded = undefined;
  }
}
