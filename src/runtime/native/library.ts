import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import koffi, { type LibraryHandle } from "koffi";
import { PretickError } from "../../base/errors.ts";
import { cpuQuota } from "../cpu-quota.ts";
import { START_THREADS } from "../manifest.ts";

const MFD_CLOEXEC = 1;

const libc = process.platform === "linux" ? koffi.load(null) : null;
const createMemoryFile = libc?.func("int memfd_create(const char *name, uint32_t flags)");
/** In a worker, Node warns when it is to close a descriptor that it did not open. */
const closeMemoryFile = libc?.func("int close(int descriptor)");

/**
 * The system's loader takes a path that it knows for the code that it has, and descriptors are reused.
 * So the path spells the code's hash, in steps that lead nowhere.
 */
function pathOfDescriptor(descriptor: number, code: Uint8Array): string {
  const bits = BigInt(`0x${createHash("sha256").update(code).digest("hex")}`).toString(2);
  return `/proc/self/fd/${bits.replaceAll("0", "/").replaceAll("1", "./")}${descriptor}`;
}

/** Needs no writable or executable folder, and no other user can reach the file. */
function openFromMemory(descriptor: number, code: Uint8Array): LibraryHandle {
  try {
    writeFileSync(descriptor, code);
    return koffi.load(pathOfDescriptor(descriptor, code));
  } finally {
    closeMemoryFile?.(descriptor);
  }
}

function openFromPrivateFolder(code: Uint8Array): LibraryHandle {
  const folder = mkdtempSync(join(tmpdir(), "pretick-"));
  try {
    writeFileSync(join(folder, "model.so"), code, { flag: "wx", mode: 0o700 });
    return koffi.load(join(folder, "model.so"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Loads a shared library from its bytes, and leaves no file behind. */
export function openLibrary(code: Uint8Array): LibraryHandle {
  try {
    const descriptor: number = createMemoryFile?.("pretick", MFD_CLOEXEC) ?? -1;
    return descriptor < 0 ? openFromPrivateFolder(code) : openFromMemory(descriptor, code);
  } catch (cause) {
    const reason = (cause as Error).message.replace(/\/proc\/self\/fd[./]+\d+:? ?/g, "");
    throw new PretickError(`this system cannot load the model's code. ${reason}`, { cause });
  }
}

/** Its threads spin, so more of them than the CPU quota covers would have the whole process throttled. */
export function startThreads(library: LibraryHandle, pin: readonly number[] = []): void {
  const quota = cpuQuota();
  const most = quota === Infinity ? 0 : Math.max(1, Math.floor(quota));
  library.func(START_THREADS, "void", ["int32_t *", "int32_t", "int32_t"])(Int32Array.from(pin), pin.length, most);
}
