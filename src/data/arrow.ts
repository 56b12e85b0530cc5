// Arrow's IPC files and streams. Feather is the file format under another name.
import { type Batch, CompressionType, type DataType, setCompressionCodec, Type, tableFromIPC } from "@uwdata/flechette";
import { decompress as unzstd } from "fzstd";
import lz4 from "lz4js";
import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { headingOf, NANOS_PER, type RowBatch, type TableColumn, type TableSource } from "./batch.ts";
import { openRandomAccess, type RandomAccess } from "./unpack.ts";

const MAGIC = Buffer.from("ARROW1\0\0");
/** The footer's length, and the magic word again. */
const TRAILER_BYTES = 10;
/** A `Block` of File.fbs: an offset, and the lengths of a message's metadata and body. */
const BLOCK_BYTES = 24;
const FOOTER_FIELDS = { dictionaries: 8, recordBatches: 10 };
const NANOS_PER_UNIT = [NANOS_PER.s, NANOS_PER.ms, NANOS_PER.us, NANOS_PER.ns];

const encode = (bytes: Uint8Array): Uint8Array => bytes;
setCompressionCodec(CompressionType.LZ4_FRAME, { encode, decode: (bytes, size) => lz4.decompress(bytes, size) });
setCompressionCodec(CompressionType.ZSTD, { encode, decode: (bytes) => unzstd(bytes).slice() });

/** Where each entry of one of the footer's lists lies. */
function blocksIn(footer: Buffer, field: number): number[] {
  const root = footer.readUInt32LE();
  const vtable = root - footer.readInt32LE(root);
  const offset = field < footer.readUInt16LE(vtable) ? footer.readUInt16LE(vtable + field) : 0;
  if (offset === 0) return [];
  const list = root + offset + footer.readUInt32LE(root + offset);
  if (footer.readUInt32LE(list) * BLOCK_BYTES > footer.length) throw new Error("its footer is damaged");
  return range(footer.readUInt32LE(list)).map((i) => list + 4 + i * BLOCK_BYTES);
}

/** The library decodes only whole files, so each record batch is handed to it as a file of its own. */
async function* splitFile(file: RandomAccess): AsyncGenerator<Uint8Array> {
  const read = async (start: number, length: number) => Buffer.from(await file.slice(start, start + length));
  if (!(await read(0, MAGIC.length)).equals(MAGIC)) return yield await read(0, file.byteLength);
  const trailer = await read(file.byteLength - TRAILER_BYTES, TRAILER_BYTES);
  if (!trailer.includes("ARROW1")) throw new Error("it is cut short");
  const footer = await read(file.byteLength - TRAILER_BYTES - trailer.readUInt32LE(), trailer.readUInt32LE());
  const messageAt = (block: number): Promise<Buffer> =>
    read(
      Number(footer.readBigInt64LE(block)),
      footer.readInt32LE(block + 8) + Number(footer.readBigInt64LE(block + 16)),
    );

  const dictionaries = blocksIn(footer, FOOTER_FIELDS.dictionaries);
  const records = blocksIn(footer, FOOTER_FIELDS.recordBatches);
  const shared = await Promise.all(dictionaries.map(messageAt));
  const ownFooter = Buffer.from(footer);
  let offset = MAGIC.length;
  for (const [i, block] of [...dictionaries, ...records.slice(0, 1)].entries()) {
    ownFooter.writeBigInt64LE(BigInt(offset), block);
    offset += shared[i]?.length ?? 0;
  }
  for (const block of records) {
    ownFooter.writeUInt32LE(1, records[0] - 4);
    yield new Uint8Array(Buffer.concat([MAGIC, ...shared, await messageAt(block), ownFooter, trailer]));
  }
}

function columnOf(type: DataType, batch: Batch<unknown>): TableColumn {
  // The library turns times into milliseconds, so they are taken as stored.
  const stored = (): ArrayLike<never> => {
    const values = (batch.values as unknown as Int32Array).subarray(0, batch.length);
    return (batch.nullCount ? Array.from(values, (value, i) => (batch.isValid(i) ? value : null)) : values) as never[];
  };
  switch (type.typeId) {
    case Type.Timestamp:
      return { type: type.timezone ? "utc" : "local", values: stored(), nanosPerCount: NANOS_PER_UNIT[type.unit] };
    case Type.Time:
    case Type.Duration:
      return { type: "time-of-day", values: stored(), nanosPerCount: NANOS_PER_UNIT[type.unit] };
    case Type.Date:
      return { type: "date", values: stored(), nanosPerCount: type.unit === 0 ? NANOS_PER.day : NANOS_PER.ms };
    case Type.Int:
      return { type: "number", values: stored() };
    case Type.Float:
      return { type: "number", values: type.precision === 0 ? ([...batch] as number[]) : stored() };
    case Type.Decimal:
      return { type: "number", values: [...batch] as number[] };
    default:
      return { type: "text", values: [...batch] };
  }
}

export async function openArrow(path: string): Promise<TableSource> {
  const file = await openRandomAccess(path);
  let header: string[] = [];
  async function* batches(): AsyncGenerator<RowBatch> {
    let line = 1;
    try {
      for await (const bytes of splitFile(file)) {
        const { names, children } = tableFromIPC(bytes, { useBigInt: true });
        header = names.map(String).map(headingOf);
        for (const [i, { length: rows }] of children[0].data.entries()) {
          if (rows > 0) yield { rows, columns: children.map(({ type, data }) => columnOf(type, data[i])), lines: line };
          line += rows;
        }
      }
    } catch (cause) {
      throw new PretickError(`this Arrow file cannot be read: ${(cause as Error).message}`, { cause });
    }
  }
  for await (const _ of batches()) break;
  return { header, decimal: ".", rowName: "row", batches };
}
