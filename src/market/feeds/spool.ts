import { closeSync, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const BLOCK_ROWS = 4096;

/** Rows of floats in a nameless temporary file, so that a table of any length can be read backwards. */
export class Spool {
  readonly #width: number;
  readonly #block: Float64Array;
  readonly #file: number;
  #rows = 0;

  constructor(width: number) {
    this.#width = width;
    this.#block = new Float64Array(BLOCK_ROWS * width);
    const folder = mkdtempSync(join(tmpdir(), "pretick-"));
    this.#file = openSync(join(folder, "rows"), "w+");
    rmSync(folder, { recursive: true });
  }

  write(row: Float64Array): void {
    this.#block.set(row, (this.#rows++ % BLOCK_ROWS) * this.#width);
    if (this.#rows % BLOCK_ROWS === 0) writeFileSync(this.#file, this.#block);
  }

  /** Once, after the last `write`. Each block of rows is overwritten by the next. The rows in one are as written. */
  *blocks(backwards: boolean): Generator<Float64Array> {
    const block = this.#block;
    writeFileSync(this.#file, block);
    const count = Math.ceil(this.#rows / BLOCK_ROWS);
    for (let done = 0; done < count; done++) {
      const index = backwards ? count - 1 - done : done;
      readSync(this.#file, block, 0, block.byteLength, index * block.byteLength);
      yield block.subarray(0, Math.min(BLOCK_ROWS, this.#rows - index * BLOCK_ROWS) * this.#width);
    }
  }

  close(): void {
    closeSync(this.#file);
  }
}
