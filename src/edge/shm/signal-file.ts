import { total } from "../../base/lists.ts";
import { instrumentSymbols } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { RingFile } from "./ring-file.ts";
import type { SignalLanes } from "./signal-writer.ts";

const SIGNALS_IN_LANE = 1 << 16;

/** A node's ring of signals. Its names are each pipeline's, followed by those of that pipeline's symbols. */
export class SignalFile {
  /** For each pipeline. */
  readonly lanes: readonly SignalLanes[];
  #file: RingFile | undefined;

  /** `threads` has the number of each pipeline's. */
  constructor(path: string, sources: readonly PipelineSource[], threads: readonly number[], allTicks = false) {
    const names = sources.map(({ name, config }) => [
      name,
      ...(config.symbols ?? [instrumentSymbols(config)[0] ?? ""]),
    ]);
    const file = RingFile.create(path, "signals", names.flat(), total(threads), SIGNALS_IN_LANE);
    this.#file = file;
    this.lanes = sources.map((_, i) => ({
      address: file.addressOf(total(threads.slice(0, i))),
      capacity: file.capacity,
      pipeline: names.slice(0, i).flat().length,
      allTicks,
    }));
  }

  /** Call it once the threads have ended. The file stays, so that readers can tell how the node ended. */
  close(): void {
    this.#file?.markStopped();
    this.#file?.close();
    this.#file = undefined;
  }
}
