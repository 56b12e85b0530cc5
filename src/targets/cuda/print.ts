// Prints a program as one CUDA kernel, which answers the host's requests for its entry points.
import { defined, invariant } from "../../base/errors.ts";
import { getOrAdd, roundUp, total } from "../../base/lists.ts";
import { WARPS_PER_BLOCK } from "../../base/machine.ts";
import {
  allRoutines,
  type ByteRange,
  type Call,
  type DeviceLayout,
  type Kernel,
  type Program,
  type Repeat,
  type Routine,
  type Step,
} from "../../kernels/ir.ts";
import { countUp, indent } from "../c/kernel.ts";
import { printArgument } from "../c/print.ts";
import { scalarType } from "../c/scalars.ts";
import { DEVICE_PRELUDE, DEVICE_TYPES, NO_WEIGHTS_ON_CHIP, SERVE_REQUESTS, WEIGHTS_ON_CHIP } from "./glue.ts";
import { printBookkeeping, printKernel, tilesOf } from "./kernel.ts";
import { PIECE, protocolFor, staged } from "./protocol.ts";

export interface DeviceSource {
  readonly source: string;
  /** Some job has work for more than one block. */
  readonly isWide: boolean;
  readonly keepsWeights: boolean;
}

/** Up to this many tiles, block 0 is done sooner than the others could be called on. */
const MOST_NARROW_TILES = 2 * WARPS_PER_BLOCK;

/** A call, or a copy. `print` gets the C for the tile's number, and the number in its phase of the first. */
interface Work {
  readonly tiles: number;
  print(tile: string, first: number, isWide: boolean): string;
}

/** Work that runs at once, or a scan of such phases. */
type Phase = { readonly work: Work[] } | { readonly counter: string; readonly count: number; readonly body: Phase[] };

const tilesIn = (work: readonly Work[]): number => total(work.map(({ tiles }) => tiles));
const startsWide = (phase?: Phase): boolean =>
  phase !== undefined && ("work" in phase ? tilesIn(phase.work) > MOST_NARROW_TILES : startsWide(phase.body[0]));
const hasWide = (phase: Phase): boolean => ("work" in phase ? startsWide(phase) : phase.body.some(hasWide));

/** A barrier follows each phase: one for the whole grid, if that phase or any that can come next is wide. */
function printPhases(phases: readonly Phase[], wideFollows: boolean): string[] {
  return phases.flatMap((phase, i) => {
    const wideIsNext = i + 1 < phases.length ? startsWide(phases[i + 1]) : wideFollows;
    if ("body" in phase) {
      const body = printPhases(phase.body, wideIsNext || startsWide(phase));
      return [`AS_WRITTEN ${countUp(phase.counter, phase.count)}`, ...indent(body), "}"];
    }
    const isWide = startsWide(phase);
    let end = 0;
    const cases = phase.work.map(({ tiles, print }) => {
      const first = end;
      end += tiles;
      const test = `${first > 0 ? "else " : ""}${end < tilesIn(phase.work) ? `if (tile < ${end}) ` : ""}`;
      return `${test}${print(first > 0 ? `tile - ${first}` : "tile", first, isWide)};`;
    });
    const barrier = isWide || wideIsNext ? "sync_grid();" : "__syncthreads();";
    return [`${isWide ? "ON_GRID" : "ON_BLOCK"}(${end}) {`, ...indent(cases), "}", barrier];
  });
}

function copies(way: "take" | "give", ranges: readonly ByteRange[]): Phase[] {
  const work = staged(ranges).ranges.map(({ offset, bytes, staged: at }): Work => {
    const lead = offset % PIECE;
    const pieces = roundUp(lead + bytes, PIECE) / PIECE;
    return {
      tiles: Math.ceil(pieces / 32),
      print: (tile) => `${way}(${tile}, memory + ${offset - lead}, ${at - lead}, ${pieces})`,
    };
  });
  return work.length > 0 ? [{ work }] : [];
}

/** Bookkeeping has no report. */
const isWork = (step: Step): boolean => step.kind === "repeat" || (step.kind === "call" && step.report !== undefined);

class DevicePrinter {
  readonly #layout: DeviceLayout;
  readonly #names = new Map<Kernel, string>();
  readonly #kernels: string[] = [];
  readonly #jobs: string[] = [];
  readonly #wideJobs: number[] = [];
  readonly #sites: string[] = [];

  constructor(layout: DeviceLayout) {
    this.#layout = layout;
  }

  print(entries: readonly Routine[]): DeviceSource {
    const define = (head: string, body: readonly string[]): string => [`${head} {`, ...indent(body), "}"].join("\n");
    const called = entries.filter(({ name }) => this.#layout.transfers.some(({ entry }) => entry === name));
    const routines = allRoutines(called).map(({ name, steps }) =>
      define(`ROUTINE do_${name}()`, this.#steps(steps, this.#layout.resident && name === "tick")),
    );
    const cases = this.#layout.transfers.flatMap(({ entry, takes, gives }, i) => [
      `case ${i}:`,
      ...indent([
        ...this.#job(copies("take", takes)),
        ...(entries.some(({ name }) => name === entry) ? [`do_${entry}();`] : []),
        ...this.#job(copies("give", gives)),
        "break;",
      ]),
    ]);
    const wide = this.#wideJobs.map((job) => `case ${job}: return job${job}();`);
    const sites = this.#sites;
    const table = `#define SITES ${sites.length}
struct site { int offset, bytes, tiles, first; };
static __constant__ site sites[] = {${sites.join(", ")}};`;
    const parts = [
      ...[DEVICE_TYPES, protocolFor(this.#layout), DEVICE_PRELUDE],
      ...(sites.length > 0 ? [table, WEIGHTS_ON_CHIP] : [NO_WEIGHTS_ON_CHIP]),
      ...this.#kernels,
      ...this.#jobs,
      define(`ROUTINE run_job(int job)`, ["switch (job) {", ...wide, "}"]),
      ...routines,
      define(`ROUTINE run_entry(int entry)`, ["switch (entry) {", ...cases, "}"]),
      SERVE_REQUESTS,
    ];
    // A C library renames its own symbols, and the built image must have none that look like them.
    const source = `${parts.join("\n\n").replaceAll("do_pretick_", "do_entry_")}\n`;
    return { source, isWide: wide.length > 0, keepsWeights: sites.length > 0 };
  }

  /** All the threads of block 0 go through these lines together. */
  #steps(steps: readonly Step[], onChip: boolean): string[] {
    const lines: string[] = [];
    const loop = (head: string, body: readonly Step[]): void =>
      void lines.push(head, ...indent(this.#steps(body, onChip)), "}");
    let start = 0;
    for (const [i, step] of steps.entries()) {
      if (isWork(step)) {
        if (!steps[i + 1] || !isWork(steps[i + 1]))
          lines.push(...this.#job(this.#phases(steps.slice(start, i + 1), [], onChip)));
        continue;
      }
      start = i + 1;
      if (step.kind === "times") loop(`for (int left = WORD(${step.count.offset}); left > 0; left--) {`, step.body);
      else if (step.kind === "while") loop(`while (WORD(${step.condition.offset})) {`, step.body);
      else if (step.kind === "invoke") lines.push(`do_${step.routine.name}();`);
      else {
        invariant(step.kind === "call", "a GPU's program has no threads of its own, and calls nothing outside");
        const args = step.args.map((argument, k) => pointerTo(step, k, printArgument(argument, [])));
        lines.push(`ON_THREAD(${this.#nameOf(step.kernel, printBookkeeping)}(${args.join(", ")}));`);
      }
    }
    return lines;
  }

  #job(phases: readonly Phase[]): string[] {
    if (phases.length === 0) return [];
    const job = this.#jobs.length;
    this.#jobs.push([`ROUTINE job${job}() {`, ...indent(printPhases(phases, false)), "}"].join("\n"));
    if (!phases.some(hasWide)) return [`job${job}();`];
    this.#wideJobs.push(job);
    return [`share(${job});`];
  }

  #phases(steps: readonly Step[], open: readonly Repeat[], onChip: boolean): Phase[] {
    const phases: Phase[] = [];
    for (const step of steps) {
      const last = phases.at(-1);
      if (step.kind === "repeat") {
        invariant(!step.limit, "a GPU's scans have fixed lengths");
        const body = this.#phases(step.body, [...open, step.repeat], onChip);
        if (body.length > 0) phases.push({ counter: `t${open.length}`, count: step.repeat.count, body });
      } else {
        invariant(step.kind === "call", "a scan holds only calls and scans");
        const work = this.#workOf(step, open, onChip);
        if (step.joinsPhase && last && "work" in last) last.work.push(work);
        else phases.push({ work: [work] });
      }
    }
    return phases;
  }

  #workOf(call: Call, open: readonly Repeat[], onChip: boolean): Work {
    const { kernel } = call;
    const tiles = tilesOf(kernel);
    const print = (tile: string, first: number, isWide: boolean): string => {
      const args = call.args.map((argument, i) => {
        const { offset, steps } = argument;
        const bytes = kernel.pointers[i].bytesPerPass;
        if (!onChip || !isWide || !bytes || steps.length > 0) return pointerTo(call, i, printArgument(argument, open));
        const site = this.#sites.push(`{${offset}, ${bytes}, ${tiles}, ${first}}`) - 1;
        return pointerTo(call, i, `weights_for(${site}, ${tile}, ${bytes}, weights + ${offset})`);
      });
      return `${this.#nameOf(kernel, printKernel)}(${[tile, ...args].join(", ")})`;
    };
    return { tiles, print };
  }

  #nameOf(kernel: Kernel, print: typeof printKernel): string {
    return getOrAdd(this.#names, kernel, () => {
      const name = `step${this.#kernels.length}`;
      this.#kernels.push(print(kernel, name).join("\n"));
      return name;
    });
  }
}

/** C++ turns no `void *` into another pointer by itself. */
const pointerTo = ({ kernel }: Call, i: number, address: string): string =>
  `(${scalarType(kernel.pointers[i].dtype)} *)${address.replace("(void *)", "")}`;

/** Nothing in it comes from a model's names or weights. */
export const printCuda = ({ entries, device }: Program): DeviceSource =>
  new DevicePrinter(defined(device, "a GPU program's layout")).print(entries);
