// Stands between a file and its reader, to count its instruments and let only one of them through.
import { PretickError } from "../../base/errors.ts";

/** More than an options exchange lists in a day. */
const MAX_INSTRUMENTS = 2_000_000;
const NEWLINE = 0x0a;
/** Beyond this, the reader is left to refuse the line. */
const MAX_LINE_BYTES = 1 << 24;
export const MESSAGE_SYMBOL =
  /"stream"\s*:\s*"([^"@]+)@|"topic"\s*:\s*"[^"]*\.([^".]+)"|"(?:s|symbol)"\s*:\s*"([^"]+)"/;

export class Census {
  /** The rows, records or messages of each instrument, in the order of their first. */
  readonly counts = new Map<string, number>();
  /** The first that the reader accepted. */
  played: string | undefined;

  /** Whether to play a row of this instrument. `accepts` is the reader's own test. */
  admits(name: string, accepts: () => boolean): boolean {
    this.counts.set(name, (this.counts.get(name) ?? 0) + 1);
    if (this.counts.size > MAX_INSTRUMENTS) throw new PretickError(`it names over ${MAX_INSTRUMENTS} instruments`);
    if ((this.played ?? name) !== name || !accepts()) return false;
    this.played = name;
    return true;
  }

  /** For an exchange's messages. Those of other instruments become empty lines, so that lines keep their numbers. */
  async *sift(chunks: AsyncIterable<Buffer>, wanted: string | undefined): AsyncGenerator<Buffer, void> {
    const keep = (line: string): string => {
      const [, stream, topic, symbol] = MESSAGE_SYMBOL.exec(line) ?? [];
      const name = (stream ?? topic ?? symbol)?.toUpperCase();
      return name === undefined || this.admits(name, () => name === (wanted?.toUpperCase() ?? name)) ? line : "";
    };
    const sifted = (bytes: Buffer): Buffer =>
      Buffer.from(bytes.toString("latin1").split("\n").map(keep).join("\n"), "latin1");
    let rest: Buffer = Buffer.alloc(0);
    for await (const chunk of chunks) {
      const bytes = Buffer.concat([rest, chunk]);
      const end = bytes.lastIndexOf(NEWLINE) + 1 || (bytes.length > MAX_LINE_BYTES ? bytes.length : 0);
      rest = bytes.subarray(end);
      yield sifted(bytes.subarray(0, end));
    }
    yield sifted(rest);
  }
}
