// fzstd decodes Zstandard but skips its checksums. So the frames are walked here, as RFC 8878 lays them out.
import { Decompress } from "fzstd";
import xxhash, { type XXHashAPI } from "xxhash-wasm";

const MAGIC = 0xfd2fb528;
/** With any value in its last four bits. */
const SKIPPABLE = 0x184d2a50;
const RUN_BLOCK = 1;
const MAX_BLOCK_BYTES = 1 << 17;

/** Yields how many bytes it needs, and is given just those. */
type Parser = Generator<number, undefined, Buffer>;

const isSkippable = (magic: number): boolean => magic >>> 4 === SKIPPABLE >>> 4;

export const isZstd = (head: Buffer): boolean =>
  head.length >= 4 && (head.readUInt32LE() === MAGIC || isSkippable(head.readUInt32LE()));

function* frame(hashes: XXHashAPI, emit: (bytes: Buffer) => void): Parser {
  const magic = yield 4;
  if (isSkippable(magic.readUInt32LE())) {
    for (let left = (yield 4).readUInt32LE(); left > 0; left -= MAX_BLOCK_BYTES) yield Math.min(left, MAX_BLOCK_BYTES);
    return;
  }
  if (magic.readUInt32LE() !== MAGIC) throw new Error("what follows a Zstandard frame is not another");
  const [flags] = yield 1;
  const [hasNoWindow, hasChecksum] = [(flags >> 5) & 1, (flags >> 2) & 1];
  const header = yield 1 - hasNoWindow + [0, 1, 2, 4][flags & 3] + [hasNoWindow, 2, 4, 8][flags >> 6];

  const hash = hashes.create64();
  const decoder = new Decompress((bytes) => {
    hash.update(bytes);
    emit(Buffer.from(bytes));
  });
  decoder.push(Buffer.concat([magic, Buffer.of(flags), header]));
  for (let isLast = false; !isLast; ) {
    const start = yield 3;
    const bits = start.readUIntLE(0, 3);
    decoder.push(Buffer.concat([start, yield ((bits >> 1) & 3) === RUN_BLOCK ? 1 : bits >> 3]));
    isLast = (bits & 1) === 1;
  }
  const checksum = yield 4 * hasChecksum;
  decoder.push(checksum, true);
  if (hasChecksum && BigInt(checksum.readUInt32LE()) !== BigInt.asUintN(32, hash.digest()))
    throw new Error("its checksum does not match");
}

/** Unpacks one block at a time, so a reader that wants only the start pays for no more. */
export async function* unzstd(packed: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const hashes = await xxhash();
  const unpacked: Buffer[] = [];
  let parser: Parser | undefined;
  let wanted = 0;
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of packed) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= (parser ? wanted : 1)) {
      parser ??= frame(hashes, (bytes) => unpacked.push(bytes));
      const step = parser.next(rest.subarray(0, wanted));
      rest = rest.subarray(wanted);
      wanted = step.value ?? 0;
      if (step.done) parser = undefined;
      yield* unpacked.splice(0);
    }
  }
  if (parser) throw new Error("it ends inside a Zstandard frame");
}
