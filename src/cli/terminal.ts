export {
  counted,
  formatBytes,
  formatCount,
  formatFlops,
  formatMicros,
  formatNumber,
  formatPercent,
} from "../base/format.ts";

export const EXIT = { success: 0, failedCheck: 1, badInput: 2, bug: 70 } as const;

/** Names come from files, and must not be able to move the cursor or recolour the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Aligns columns. `layout` has a letter for each: `r` to align it to the right. */
export function table(rows: readonly (readonly string[])[], layout = ""): string {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) for (const [i, cell] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, cell.length);
  const pad = (cell: string, i: number): string =>
    layout[i] === "r" ? cell.padStart(widths[i]) : cell.padEnd(widths[i]);
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

/** Prints a command's result as JSON, or else as paragraphs, of which the empty ones are left out. */
export function report<T>(result: T, json: boolean | undefined, paragraphs: (result: T) => readonly string[]): void {
  console.log(json ? JSON.stringify(result, spellNonFinite, 2) : paragraphs(result).filter(Boolean).join("\n\n"));
}

const spellNonFinite = (_: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isFinite(value) ? String(value) : value;

const PROGRESS_WIDTH = 24;

/** One line that redraws itself, and is gone when all is done. Only a terminal gets it, or the Python module, which asks. */
export function showProgress({ done, doing }: { readonly done: number; readonly doing: string }): void {
  const { stderr } = process;
  if (!stderr.isTTY && !process.env.PRETICK_PROGRESS) return;
  const bar = "█".repeat(Math.round(done * PROGRESS_WIDTH)).padEnd(PROGRESS_WIDTH, "░");
  stderr.write(`\r\x1b[K${done < 1 ? `${bar} ${printable(doing)}`.slice(0, (stderr.columns || 80) - 1) : ""}`);
}

const LAYERS_SHOWN = 3;

export function formatLayers(layers: readonly string[]): string {
  const more = layers.length - LAYERS_SHOWN;
  return layers.slice(0, LAYERS_SHOWN).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
