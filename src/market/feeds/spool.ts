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

  /** Once, after the last `write`. `take` gets a block of rows, and where in it the row starts. */
  read(backwards: boolean, take: (block: Float64Array, at: number) => void): void {
    const block = this.#block;
    writeFileSync(this.#file, block);
    let loaded = -1;
    for (let count = 0; count < this.#rows; count++) {
      const row = backwards ? this.#rows - 1 - count : count;
      const index = Math.floor(row / BLOCK_ROWS);
      if (index !== loaded) readSync(this.#file, block, 0, block.byteLength, index * block.byteLength);
      loaded = index;
      take(block, (row % BLOCK_ROWS) * this.#width);
    }
  }

  close(): void {
    closeSync(this.#file);
  }
}
