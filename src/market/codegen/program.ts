// A pipeline as one program in the kernel IR, with the manifest that tells hosts how to run it.
import { PretickError } from "../../base/errors.ts";
import { total } from "../../base/lists.ts";
import type { Program, Routine, Step } from "../../kernels/ir.ts";
import {
  type LevelsLayout,
  PIPELINE_ENTRIES,
  type PipelineEntry,
  type PipelineManifest,
  TABLE_COLUMNS,
  type WindowReport,
} from "../../runtime/pipeline-manifest.ts";
import type { Formulas } from "../formula/formulas.ts";
import { longestWarmUp, type Window } from "../formula/graph.ts";
import { type BestLevels, type BookSettings, Books, bestLevels } from "./books.ts";
import { type KernelWriter, StepWriter } from "./code.ts";
import { type HostCells, hostCells } from "./host.ts";
import { FAILURES, Intake, type RowSampling } from "./intake.ts";
import { LabelCode } from "./labels.ts";
import { type Field, LEAST_MASK, MemoryLayout, powerOfTwo } from "./memory.ts";
import { ModelDriver } from "./model.ts";
import { RowCode } from "./rows.ts";
import { MOST_SPANS } from "./stateful.ts";

export interface ProgramSettings extends BookSettings {
  readonly sample?: RowSampling;
  readonly maxRows?: number;
}

/** What a plugin reads, as offsets. */
export interface PluginLayout {
  readonly operands: number;
  readonly operandCount: number;
  readonly levels: LevelsLayout;
  readonly columns: number;
}

export interface PipelineProgram {
  readonly program: Program;
  readonly constants: Uint8Array;
  readonly manifest: Omit<PipelineManifest, "machine" | "identity">;
  readonly plugins: readonly PluginLayout[];
}

/** By default, a window over time has room for a burst and a rate. It gets less where all would take too much. */
const DEFAULT_ROOM = { burst: 1 << 15, perSecond: 4000, most: 1 << 20, bytes: 256 << 20 };
const MAX_BYTES = 2 ** 31 - 2 ** 24;
/** How many levels `levels` copies. */
const SHOWN_LEVELS = 50;
/** The table is to stay in the second-level cache. */
const TABLE_VALUES = 1 << 15;
const TABLE_ROWS = { least: 64, most: 2048, padding: 8 };

export function writeProgram(formulas: Formulas, settings: ProgramSettings): PipelineProgram {
  let layout = new PipelineCode(formulas, settings, DEFAULT_ROOM.most);
  for (
    let most = DEFAULT_ROOM.most / 2;
    layout.windowBytes > DEFAULT_ROOM.bytes && most >= DEFAULT_ROOM.burst;
    most /= 2
  )
    layout = new PipelineCode(formulas, settings, most);
  return layout.write();
}

const describe = (window: Window): string => ("rows" in window ? `${window.rows} rows` : `${window.nanos / 1e9}s`);

/** The constructor gives everything its place, since no kernel can be written before all have one. */
class PipelineCode {
  readonly #formulas: Formulas;
  readonly #memory = new MemoryLayout();
  readonly #steps = new StepWriter(this.#memory);
  readonly #cells: HostCells = hostCells(this.#memory);
  readonly #more: Field = this.#memory.word();
  readonly #windows: WindowReport[] = [];
  readonly #books: Books;
  readonly #intake: Intake;
  readonly #labels: LabelCode;
  readonly #rows: RowCode;
  readonly #model: ModelDriver;

  constructor(formulas: Formulas, settings: ProgramSettings, mostByDefault: number) {
    const memory = this.#memory;
    const { sample, maxRows } = settings;
    const columnCounts = formulas.instruments.map(({ columns }) => columns.length);
    const rowsIn = (window: Window): number => {
      if ("rows" in window) return window.rows + 1;
      if (sample && "nanos" in sample) return Math.ceil(window.nanos / sample.nanos) + 4;
      const { burst, perSecond } = DEFAULT_ROOM;
      return maxRows === undefined ? Math.min(mostByDefault, burst + (perSecond * window.nanos) / 1e9) : maxRows + 1;
    };
    const reserve = (window: Window, fields: number): number => {
      const capacity = powerOfTwo(rowsIn(window));
      const held = "rows" in window ? window.rows : capacity - 1;
      this.#windows.push({ window: describe(window), maxRows: held, bytes: 8 * fields * capacity });
      return capacity;
    };
    this.#formulas = formulas;
    this.#books = new Books(memory, columnCounts, settings);
    this.#intake = new Intake(memory, this.#cells, this.#books, columnCounts, sample);
    this.#labels = new LabelCode(
      formulas.graph,
      formulas.labels.map(({ node }) => node),
    );
    const setting = { memory, clock: this.#intake.clock, overflow: memory.cell("state", "int64"), reserve };
    this.#rows = new RowCode(formulas, this.#labels, this.#books, this.#cells, setting);
    this.#model = new ModelDriver(memory, this.#cells);
  }

  get windowBytes(): number {
    return total(this.#windows.map(({ bytes }) => bytes));
  }

  write(): PipelineProgram {
    const memory = this.#memory;
    const steps = this.#steps;
    const cells = this.#cells;
    const rows = this.#rows;
    const model = this.#model;
    const { features, labels, instruments } = this.#formulas;
    const bytes = memory.bytesOf("arrays");
    if (bytes > MAX_BYTES)
      throw new PretickError(
        `its windows and books would take ${Math.round(bytes / 2 ** 20)} MiB, and the limit is 2 GiB: shorten the windows, or set sample, maxRows or maxLevels`,
      );

    const firstForLabels = TABLE_COLUMNS.length + features.length;
    const written = firstForLabels + this.#labels.inputs.length + this.#labels.domains.length;
    const tableRows = Math.max(TABLE_ROWS.least, Math.min(TABLE_ROWS.most, powerOfTwo(TABLE_VALUES / written)));
    const stride = tableRows + TABLE_ROWS.padding;
    const [table] = memory.records("scratch", written * stride, ["float64"]);
    const shown = bestLevels(memory, SHOWN_LEVELS);
    const spans = this.#listSpans();

    const routine = (name: string, ...parts: Step[][]): Routine => ({ name, steps: parts.flat() });
    const invoke = (called: Routine): Step[] => [{ kind: "invoke", routine: called }];
    const { due } = this.#intake;
    const update = routine(
      PIPELINE_ENTRIES.update,
      steps.kernel((code) => this.#intake.write(code)),
      steps.when(due, rows.write(steps, model), model.take(steps, rows.row, features.length)),
    );
    const answer = routine(PIPELINE_ENTRIES.answer, model.answer(steps));
    const append = steps.kernel((code) => this.#append(code, table, stride));
    const goOn = steps.kernel((code) =>
      code.set(this.#more, code.get(memory.result).eq(0).and(code.get(cells.tableRows).lt(tableRows))),
    );
    const others: Record<Exclude<PipelineEntry, "update" | "answer">, Step[][]> = {
      reset: [
        steps.kernel((code) => this.#clearState(code)),
        steps.kernel((code) => this.#reset(code)),
        model.reset(steps),
      ],
      tick: [invoke(update), steps.when(due, invoke(answer))],
      prepare: [model.prepare(steps)],
      prepareStep: [model.prepareStep(steps)],
      settle: [model.settle(steps)],
      run: [
        steps.kernel((code) => code.set(this.#more, code.get(cells.tableRows).lt(tableRows))),
        steps.while(this.#more, invoke(update), steps.when(due, invoke(answer), append), goOn),
      ],
      label: [steps.kernel((code) => this.#labels.write(code, cells))],
      levels: [steps.kernel((code) => void this.#books.copyBest(code, 0, SHOWN_LEVELS, shown))],
      spans: [model.settle(steps), spans.steps],
    };
    const entries = Object.entries(others).map(([name, parts]) =>
      routine(PIPELINE_ENTRIES[name as PipelineEntry], ...parts),
    );

    const offsets = <Name extends string>(fields: Record<Name, Field>): Record<Name, number> =>
      Object.fromEntries(
        Object.entries<Field>(fields).map(([name, field]) => [name, memory.offsetOf(field)]),
      ) as Record<Name, number>;
    const layoutOf = (levels: BestLevels, depth: number): LevelsLayout => ({ depth, ...offsets(levels) });
    return {
      program: { entries: [update, answer, ...entries], threads: 1 },
      constants: memory.constantBytes,
      manifest: {
        memoryBytes: memory.startOf("scratch") + memory.bytesOf("scratch"),
        labelBytes: memory.startOf("state"),
        failures: Object.values(FAILURES),
        instruments: instruments.map(({ name, columns }, i) => ({
          name,
          depth: rows.depthOf(i),
          columns,
          status: memory.offsetOf(rows.statusOf(i)),
        })),
        features: features.map(({ name }) => name),
        labels: labels.map(({ name }) => name),
        cells: offsets(cells),
        modelCalls: offsets(model.calls),
        pluginCall: memory.offsetOf(rows.pluginCall),
        row: memory.offsetOf(rows.row),
        table: { offset: memory.offsetOf(table), rows: tableRows, stride, columns: written },
        levels: layoutOf(shown, SHOWN_LEVELS),
        books: this.#books.layout(memory),
        now: memory.offsetOf(this.#intake.now),
        spans: {
          offset: spans.offset,
          first: [memory.startOf("state"), memory.bytesOf("state")],
          maxBytes: memory.bytesOf("state") + bytes,
        },
        warmUp: longestWarmUp(rows.featureWarmUps),
        windows: this.#windows,
      },
      plugins: this.#formulas.plugins.all.map(({ instrument }, i) => ({
        operands: memory.offsetOf(rows.pluginOperands[i]),
        operandCount: rows.pluginOperands[i].capacity,
        levels: layoutOf(rows.bestLevels[instrument], Math.max(1, rows.depthOf(instrument))),
        columns: memory.offsetOf(this.#books.columns) + 8 * instrument * this.#books.columnsEach,
      })),
    };
  }

  /** In a kernel of its own, since it writes fields of both types through one pointer. */
  #clearState(code: KernelWriter): void {
    const fill = (region: "state" | "masks", value: number): void => {
      const size = this.#memory.bytesOf(region) / 8;
      const all: Field = { region, dtype: "int64", at: 0, stride: 1, capacity: powerOfTwo(size) };
      if (size > 0) code.each(0, size, (i) => code.set(all, value, i));
    };
    fill("state", 0);
    fill("masks", LEAST_MASK);
  }

  #reset(code: KernelWriter): void {
    this.#books.reset(code);
    this.#intake.reset(code);
    this.#rows.reset(code);
    for (const field of [this.#cells.eventCount, this.#cells.eventIndex, this.#cells.tableRows]) code.set(field, 0);
  }

  #append(code: KernelWriter, table: Field, stride: number): void {
    const cells = this.#cells;
    const width = this.#formulas.features.length;
    const at = code.get(cells.tableRows);
    for (const [i, name] of TABLE_COLUMNS.entries()) {
      const value = code.get(cells[name]);
      code.set(table, name === "time" ? value.bits("float64") : value, at.add(i * stride));
    }
    const first = at.add(TABLE_COLUMNS.length * stride);
    code.each(0, width, (i) => code.set(table, code.get(this.#rows.row, i), first.add(i.mul(stride))));
    for (const [i, value] of this.#rows.forLabels(code).entries())
      code.set(table, value, first.add((width + i) * stride));
    code.set(cells.tableRows, at.add(1));
  }

  #listSpans(): { readonly steps: Step[]; readonly offset: number } {
    const memory = this.#memory;
    const holders = [this.#books, ...this.#rows.features.parts];
    const most = 1 + 2 * this.#formulas.instruments.length + MOST_SPANS * holders.length;
    const [starts, lengths] = memory.records("scratch", most, ["int64", "int64"]);
    let count = 1;
    const steps = holders.flatMap((holder) =>
      this.#steps.kernel((code) => {
        for (const span of holder.spans(code)) {
          const bytesEach = 8 * span.field.stride;
          code.set(starts, span.from.mul(bytesEach).add(memory.offsetOf(span.field)), count);
          code.set(lengths, span.count.mul(bytesEach), count++);
        }
      }),
    );
    const first = this.#steps.kernel((code) => {
      code.set(starts, memory.startOf("state"));
      code.set(lengths, memory.bytesOf("state"));
      code.set(this.#cells.spanCount, count);
    });
    return { steps: [...first, ...steps], offset: memory.offsetOf(starts) };
  }
}
