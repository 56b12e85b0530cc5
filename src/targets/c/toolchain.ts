import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { PretickError } from "../../base/errors.ts";
import { ARCHITECTURES, type InstructionSet } from "../../base/machine.ts";
import { HOST_PLATFORM } from "../../runtime/host.ts";

export interface Toolchain {
  /** The C compiler and its leading arguments, as in `ccache gcc`. */
  readonly command: readonly string[];
  /** The user's own flags. They come last, so they win. */
  readonly extraFlags: readonly string[];
  readonly version: string;
  /** Where its code runs, such as "linux-x64". */
  readonly platform: string;
}

export class NoCompiler extends PretickError {}

export interface CCode {
  readonly sources: readonly string[];
  readonly flags: readonly string[];
}

/** These drop the tests for NaN and infinity, or change the floating-point mode of the process that loads the library. */
const FAST_MATH = ["-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffinite-math-only"];

const wordsOf = (text = ""): string[] => text.split(/\s+/).filter(Boolean);

async function execute([program, ...args]: readonly string[]): Promise<string> {
  return (await promisify(execFile)(program, args, { maxBuffer: 64 << 20 })).stdout;
}

function refuseFastMath(flags: readonly string[]): void {
  const unsafe = flags.find((flag) => FAST_MATH.includes(flag));
  if (unsafe) throw new PretickError(`remove ${unsafe} from PRETICK_CFLAGS or CC: it breaks NaN and infinity handling`);
}

export async function findToolchain(): Promise<Toolchain> {
  const command = wordsOf(process.env.CC?.trim() || "cc");
  const extraFlags = wordsOf(process.env.PRETICK_CFLAGS);
  refuseFastMath([...command, ...extraFlags]);
  const version = await execute([...command, "--version"]).catch((cause: unknown) => {
    const remedy = "Install gcc or clang (on Debian: apt install gcc), or name one in the CC environment variable";
    throw new NoCompiler(`compiling needs a C compiler, and "${command.join(" ")}" does not run. ${remedy}`, {
      cause,
    });
  });
  return { command, extraFlags, version, platform: HOST_PLATFORM };
}

const CROSS_TRIPLES = { x64: "x86_64-linux-gnu", arm64: "aarch64-linux-gnu" };

/** The toolchain for a target. Code for another architecture than this machine's is for Linux. */
export async function findToolchainFor(target: InstructionSet): Promise<Toolchain> {
  const architecture = ARCHITECTURES[target];
  if (architecture === undefined || architecture === process.arch) return findToolchain();
  const triple = CROSS_TRIPLES[architecture];
  const command = wordsOf(process.env.PRETICK_CROSS_CC?.trim() || `${triple}-gcc`);
  refuseFastMath(command);
  const machine = await execute([...command, "-dumpmachine"]).catch(() => "");
  if (!machine.startsWith(triple.split("-")[0]) || !machine.includes("linux"))
    throw new PretickError(
      `${target} code needs a C compiler for ${triple}, and "${command.join(" ")}" ${machine ? "is not one" : "does not run"}. ` +
        `Install one (on Debian: apt install gcc-${triple.replace("_", "-")}), or name it in PRETICK_CROSS_CC`,
    );
  const version = await execute([...command, "--version"]);
  return { command, extraFlags: [], version, platform: `linux-${architecture}` };
}

/** With a flag such as -march=native, the compiler may use any instruction that this CPU has. */
export const widensInstructionSet = ({ command, extraFlags }: Toolchain): boolean =>
  [...command, ...extraFlags].some((flag) => /^-m(?!tune|no-)/.test(flag));

/** Compiles the sources side by side, and links them into a shared library. */
export async function buildLibrary(toolchain: Toolchain, code: CCode): Promise<Uint8Array> {
  const folder = await mkdtemp(join(tmpdir(), "pretick-"));
  try {
    return await readFile(await buildIn(toolchain, code, folder));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function buildIn(toolchain: Toolchain, { sources, flags }: CCode, folder: string): Promise<string> {
  const cc = (...args: string[]): Promise<string> =>
    execute([...toolchain.command, ...flags, "-fPIC", ...toolchain.extraFlags, ...args]).catch((cause: Error) => {
      throw new PretickError(`the C compiler failed. ${cause.message.slice(0, 4000).trim()}`, { cause });
    });
  const objects = sources.map(async (source, index) => {
    const stem = join(folder, `unit${index}`);
    await writeFile(`${stem}.c`, source);
    await cc("-c", `${stem}.c`, "-o", `${stem}.o`);
    return `${stem}.o`;
  });
  // The caller removes the folder, so no compiler may still be writing there when one of them fails.
  await Promise.allSettled(objects);
  const library = join(folder, "model.so");
  await cc("-shared", ...(await Promise.all(objects)), "-o", library, "-lm");
  return library;
}
