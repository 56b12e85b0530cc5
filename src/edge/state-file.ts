// One symbol's saved state, as a file: a snapshot whose parts are a header in JSON, the features' state and the model's rows.
import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { decodeSnapshot, encodeSnapshot } from "../runtime/snapshot.ts";
import type { SymbolState } from "./hot/resume.ts";

const KIND = "a symbol's state";
const FORMAT = 1;

const HEADER = z.object({
  format: z.literal(FORMAT),
  /** What the state has heard: the exchanges and the symbols. */
  market: z.string(),
  featureSet: z.string(),
  identity: z.string(),
  periods: z.array(z.number()).readonly(),
});

export function encodeState({ features, rows, ...described }: SymbolState, market: string): Uint8Array {
  const header: z.infer<typeof HEADER> = { format: FORMAT, market, ...described };
  return encodeSnapshot(KIND, [Buffer.from(JSON.stringify(header)), features, new Uint8Array(rows.buffer)]);
}

export function decodeState(bytes: Uint8Array, market: string): SymbolState {
  const { header, features, rows } = partsOf(bytes);
  const { format: _, market: heard, ...described } = header;
  if (heard !== market) throw new PretickError("its saved state is of another feed");
  return { ...described, features, rows };
}

function partsOf(bytes: Uint8Array): Pick<SymbolState, "features" | "rows"> & { header: z.infer<typeof HEADER> } {
  try {
    const [header, features, rows] = decodeSnapshot(KIND, bytes).map((part) => new Uint8Array(part));
    return {
      header: HEADER.parse(JSON.parse(Buffer.from(header).toString())),
      features,
      rows: new Float64Array(rows.buffer),
    };
  } catch (cause) {
    throw new PretickError("its saved state is damaged, or of a later Pretick", { cause });
  }
}
