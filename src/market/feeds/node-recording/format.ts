// The lines of a node's recording. docs/recording.md describes them.
import { z } from "zod";
import { PretickError } from "../../../base/errors.ts";
import { parseJson } from "../../../base/json-file.ts";
import { RECORDING_SIGN } from "../../../data/unpack.ts";
import { EVENT_FLAGS, EVENT_KINDS, EVENT_OFFSETS } from "../../events.ts";

export const RECORDING_FORMAT = 1;

const HEADER = z.object({
  format: z.literal(RECORDING_FORMAT),
  pipeline: z.string(),
  /** When the node started. */
  run: z.string().regex(/^[\w-]+$/),
  /** The file's place in that run, from 1. */
  part: z.int().positive(),
  symbols: z.array(z.string()).min(1).optional(),
  instruments: z
    .array(z.object({ name: z.string(), symbol: z.string().optional(), columns: z.array(z.string()) }))
    .min(1),
});
export type RecordingHeader = z.infer<typeof HEADER>;

export const formatHeader = (header: RecordingHeader): string => `${RECORDING_SIGN}${JSON.stringify(header)}\n`;

export function parseHeader(line: string): RecordingHeader {
  if (!line.startsWith(RECORDING_SIGN)) throw new PretickError("it is not a node's recording");
  const text = line.slice(RECORDING_SIGN.length);
  const { format } = parseJson(z.object({ format: z.int() }), text, "its header");
  if (format > RECORDING_FORMAT)
    throw new PretickError(`it is of format ${format}, and this Pretick reads format ${RECORDING_FORMAT}: upgrade it`);
  return parseJson(HEADER, text, "its header");
}

/** For each symbol and each of its instruments, the word that says that a line is its own. It is empty if there is only one. */
export const ownersOf = ({ symbols, instruments }: Pick<RecordingHeader, "symbols" | "instruments">): string[][] =>
  (symbols ?? [""]).map((symbol) =>
    instruments.map(({ name }) => [symbol, instruments.length > 1 ? name : ""].filter(Boolean).join("/")),
  );

/** Where one symbol can be joined. The lines `#books` follow it. */
export const START = z.object({
  /** For each instrument. Without them, the symbol is recorded as events. */
  decoders: z.array(z.object({ exchange: z.string(), position: z.unknown() })).optional(),
  contractValues: z.array(z.number().nullable()),
  /** The node had seen nothing of the symbol; or lines of it were lost since the last one. */
  after: z.enum(["nothing", "hole"]).optional(),
  /** A snapshot was on its way, which may need earlier messages. Another start follows it. */
  provisional: z.boolean().optional(),
});
export type RecordingStart = z.infer<typeof START>;

const KIND_NAMES = Object.keys(EVENT_KINDS);
const KINDS = new Map<string, number>(Object.entries(EVENT_KINDS));

const spell = (value: number): string => (value === 0 && 1 / value < 0 ? "-0" : String(value));

/** The event at `at`, but for its time and its instrument. */
export function formatEvent(view: DataView, at: number): string {
  const kind = view.getUint8(at + EVENT_OFFSETS.kind);
  const flags = view.getUint8(at + EVENT_OFFSETS.flags);
  const name = KIND_NAMES[kind] ?? kind;
  const column = kind === EVENT_KINDS.column ? `:${view.getUint16(at + EVENT_OFFSETS.column, true)}` : "";
  const price = spell(view.getFloat64(at + EVENT_OFFSETS.price, true));
  const size = spell(view.getFloat64(at + EVENT_OFFSETS.size, true));
  const numbers = price === "0" && size === "0" ? "" : ` ${price} ${size}`;
  return `${name}${column}${numbers}${flags & EVENT_FLAGS.outdated ? " outdated" : ""}${flags & EVENT_FLAGS.end ? " end" : ""}`;
}

export type WrittenEvent = Record<"kind" | "column" | "price" | "size" | "flags", number>;

function numberIn(word: string): number {
  const value = Number(word);
  if (word === "" || (Number.isNaN(value) && word !== "NaN"))
    throw new PretickError(`an event has ${JSON.stringify(word?.slice(0, 40))} in place of a number`);
  return value;
}

export function parseEvent(text: string): WrittenEvent {
  const words = text.split(" ");
  let flags = 0;
  for (const flag of ["end", "outdated"] as const) {
    if (words.at(-1) !== flag) continue;
    flags |= EVENT_FLAGS[flag];
    words.pop();
  }
  const [name, column = "0"] = words[0]?.split(":") ?? [""];
  const kind = KINDS.get(name);
  if (kind === undefined) throw new PretickError(`an event has the unknown kind ${JSON.stringify(name.slice(0, 40))}`);
  if (words.length !== 1 && words.length !== 3) throw new PretickError("an event has a price and a size, or neither");
  return { kind, column: numberIn(column), price: numberIn(words[1] ?? "0"), size: numberIn(words[2] ?? "0"), flags };
}
