// Makes, checks and maps a ring's file. Its writer holds a lock on it, which the system releases however the writer ends.
import { randomBytes } from "node:crypto";
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { getSystemErrorName } from "node:util";
import koffi from "koffi";
import { PretickError } from "../../base/errors.ts";
import { roundUp } from "../../base/lists.ts";
import { LOCK } from "../../service/descriptor.ts";
import { CAPACITY, HEADER, HEADER_BYTES, laneBytes, MAGIC, RING_KINDS, RING_VERSION, type RingKind } from "./layout.ts";

const { O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK, O_RDWR } = constants;
const [READ_AND_WRITE, MAP_SHARED] = [3, 1];

const libc = koffi.load(null);
const flock = libc.func("int flock(int file, int operation)");
const mmap = libc.func("intptr_t mmap(void *at, size_t bytes, int access, int flags, int file, int64_t offset)");
const munmap = libc.func("int munmap(intptr_t at, size_t bytes)");

const refusal = (path: string, reason: string): PretickError => new PretickError(`the ring ${path} ${reason}`);

/** Undefined if nothing is there. */
function openOwn(path: string, kind: RingKind): { file: number; header: Buffer } | undefined {
  let file: number;
  try {
    file = openSync(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") return undefined;
    throw refusal(path, code === "ELOOP" ? "is a symbolic link" : `cannot be opened: ${code}`);
  }
  try {
    const stats = fstatSync(file);
    const header = Buffer.alloc(HEADER_BYTES);
    if (stats.isFile()) readSync(file, header, 0, HEADER_BYTES, 0);
    if (header.toString("latin1", 0, MAGIC.length) !== MAGIC) throw refusal(path, "is some other kind of file");
    if (stats.uid !== process.geteuid?.() || stats.mode & 0o077)
      throw refusal(path, "must belong to this user, and be closed to all others");
    if (header.readUInt32LE(HEADER.kind) !== RING_KINDS[kind]) throw refusal(path, `does not hold ${kind}`);
    return { file, header };
  } catch (error) {
    closeSync(file);
    throw error;
  }
}

/** By a shared lock, so that those who ask at once do not take each other for the writer. */
function hasWriter(file: number): boolean {
  if (flock(file, LOCK.shared | LOCK.atOnce) !== 0) return true;
  flock(file, LOCK.release);
  return false;
}

export class RingFile {
  readonly capacity: number;
  readonly names: readonly string[];
  readonly #path: string;
  readonly #file: number;
  readonly #inode: bigint;
  readonly #address: number;
  readonly #bytes: number;
  readonly #lanesAt: number;
  readonly #header: Int32Array;

  private constructor(path: string, file: number, header: Buffer) {
    const field = (name: keyof typeof HEADER): number => header.readUInt32LE(HEADER[name]);
    if (field("version") !== RING_VERSION)
      throw refusal(path, `has format ${field("version")}, and this Pretick reads ${RING_VERSION}`);
    const { size, ino } = fstatSync(file, { bigint: true });
    const capacity = field("capacity");
    this.#lanesAt = HEADER_BYTES + field("namesBytes");
    this.#bytes = this.#lanesAt + field("lanes") * laneBytes(capacity);
    const fits = capacity >= CAPACITY.least && capacity <= CAPACITY.most && (capacity & (capacity - 1)) === 0;
    if (!fits || field("lanes") === 0 || this.#lanesAt % HEADER_BYTES !== 0 || this.#bytes !== Number(size))
      throw refusal(path, "is damaged");
    const names = Buffer.alloc(field("namesBytes"));
    readSync(file, names, 0, names.length, HEADER_BYTES);
    this.names = names.toString().split("\0", field("names"));
    this.capacity = capacity;
    this.#path = path;
    this.#file = file;
    this.#inode = ino;
    this.#address = mmap(null, this.#bytes, READ_AND_WRITE, MAP_SHARED, file, 0);
    if (this.#address === -1) throw refusal(path, `cannot be mapped: ${getSystemErrorName(-koffi.errno())}`);
    this.#header = new Int32Array(koffi.view(BigInt(this.#address), HEADER_BYTES));
  }

  /** Replaces a ring whose writer has gone. Its readers keep the old file, and can tell that there is a new one. */
  static create(path: string, kind: RingKind, names: readonly string[], lanes: number, capacity: number): RingFile {
    const old = openOwn(path, kind);
    const isTaken = old !== undefined && hasWriter(old.file);
    if (old) closeSync(old.file);
    if (isTaken) throw refusal(path, "is being written by another node");

    const text = Buffer.from(names.map((name) => `${name}\0`).join(""));
    const namesBytes = roundUp(text.length, HEADER_BYTES);
    const header = Buffer.alloc(HEADER_BYTES + namesBytes);
    const fields = { version: RING_VERSION, kind: RING_KINDS[kind], lanes, capacity, names: names.length, namesBytes };
    header.write(MAGIC);
    for (const [name, value] of Object.entries(fields))
      header.writeUInt32LE(value, HEADER[name as keyof typeof fields]);
    text.copy(header, HEADER_BYTES);

    const draft = `${path}.${randomBytes(6).toString("hex")}`;
    let file: number | undefined;
    try {
      file = openSync(draft, O_RDWR | O_CREAT | O_EXCL, 0o600);
      flock(file, LOCK.exclusive);
      // Every page is written now, since one that a full file system cannot give later raises SIGBUS.
      for (const part of [header, ...Array(lanes).fill(Buffer.alloc(laneBytes(capacity)))]) writeFileSync(file, part);
      renameSync(draft, path);
      return new RingFile(path, file, header);
    } catch (error) {
      if (file !== undefined) closeSync(file);
      if (file !== undefined) rmSync(draft, { force: true });
      throw error instanceof PretickError ? error : refusal(path, `cannot be made: ${(error as Error).message}`);
    }
  }

  /** Undefined if there is none yet. */
  static open(path: string, kind: RingKind): RingFile | undefined {
    const found = openOwn(path, kind);
    try {
      return found && new RingFile(path, found.file, found.header);
    } catch (error) {
      if (found) closeSync(found.file);
      throw error;
    }
  }

  addressOf(lane: number): number {
    return this.#address + this.#lanesAt + lane * laneBytes(this.capacity);
  }

  /** Why no more records will come, if so. */
  get ending(): "stopped" | "died" | undefined {
    // The lock first: a writer that stops sets the flag before it lets go.
    const isLocked = hasWriter(this.#file);
    if (Atomics.load(this.#header, HEADER.stopped / 4)) return "stopped";
    return isLocked ? undefined : "died";
  }

  get isReplaced(): boolean {
    const stats = lstatSync(this.#path, { bigint: true, throwIfNoEntry: false });
    return stats !== undefined && stats.ino !== this.#inode;
  }

  requestSnapshots(): void {
    Atomics.add(this.#header, HEADER.requests / 4, 1);
  }

  markStopped(): void {
    Atomics.store(this.#header, HEADER.stopped / 4, 1);
  }

  /** No thread may use its lanes after this. */
  close(): void {
    munmap(this.#address, this.#bytes);
    closeSync(this.#file);
  }
}
