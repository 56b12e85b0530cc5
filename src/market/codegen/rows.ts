// Makes one row: the statuses of the sources, a new start for what they broke, the features, and the row's status.
import { defined } from "../../base/errors.ts";
import { getOrAdd, range, unique } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { Step } from "../../kernels/ir.ts";
import type { Status } from "../../runtime/pipeline-manifest.ts";
import type { Formulas } from "../formula/formulas.ts";
import { type Domain, FEED, type Primitive, type Source, type WarmUp } from "../formula/graph.ts";
import { type BestLevels, type Books, bestLevels, STATUS } from "./books.ts";
import { Bridges } from "./bridges.ts";
import type { KernelWriter, Quantity, StepWriter } from "./code.ts";
import { FeatureCode } from "./features.ts";
import type { HostCells } from "./host.ts";
import type { LabelCode } from "./labels.ts";
import type { Field } from "./memory.ts";
import { externalTarget, type ModelDriver } from "./model.ts";
import type { StatefulSetting } from "./stateful.ts";
import { WarmUps } from "./warm-up.ts";

/** A row takes the last of these that any of its sources has. */
const BY_SEVERITY: readonly Status[] = ["warming", "non-finite", "crossed", "gap", "stale"];
/** From here on, a number rounds to infinity in float32, which is what most models take. */
const FLOAT32_LIMIT = 2 ** 128 - 2 ** 103;
const WARM_UPS_PER_KERNEL = 20;
/** In the size of their code. */
const WARM_UPS_PER_BRIDGE = 7;

interface SourceCells {
  readonly status: Field;
  /** 0, or NaN while it is bad. */
  readonly validity: Field;
  /** What reads it starts again on this row. */
  readonly restarts: Field;
}

export class RowCode {
  /** The features, and then what the labels read. */
  readonly row: Field;
  readonly features: FeatureCode;
  readonly pluginCall: Field;
  readonly pluginOperands: readonly Field[];
  /** For each instrument, as deep as any formula reads. */
  readonly bestLevels: readonly BestLevels[];
  readonly featureWarmUps: readonly WarmUp[];
  readonly #formulas: Formulas;
  readonly #labels: LabelCode;
  readonly #books: Books;
  readonly #cells: HostCells;
  readonly #setting: StatefulSetting;
  readonly #sources = new Map<Source, SourceCells>();
  /** What a row needs in order to be ready. */
  readonly #required: readonly Source[];
  readonly #warmUps: WarmUps;
  readonly #bridges: Bridges;
  /** For each instrument, where some feature is slow: its break on this row is one that nothing bridges. */
  readonly #ended: readonly Field[];
  readonly #starts: ReadonlyMap<Domain, Field>;
  readonly #words: Record<"restarting" | "warming" | "returned", Field>;
  readonly #own: Record<"warm" | "allWarm" | "overflowed", Field>;

  constructor(formulas: Formulas, labels: LabelCode, books: Books, cells: HostCells, setting: StatefulSetting) {
    const { graph, instruments } = formulas;
    const { memory } = setting;
    const features = formulas.features.map(({ node }) => node);
    this.#formulas = formulas;
    this.#labels = labels;
    this.#books = books;
    this.#cells = cells;
    this.#setting = setting;
    this.features = new FeatureCode(graph, [...features, ...labels.inputs], setting);
    this.featureWarmUps = graph.joined(features).warmUps;
    this.#required = graph.domain([graph.source(0, FEED), ...graph.joined(features).domain.sources]).sources;

    const read = this.features.nodes.flatMap((node) => graph.factsOf(node).domain.sources);
    // The traded instrument's best prices come with every row.
    const shown = [graph.source(0, 1), ...range(instruments.length).map((i) => graph.source(i, this.depthOf(i)))];
    for (const source of unique([...shown, ...this.#required, ...read]))
      this.#sources.set(source, {
        status: memory.cell("state", "int64"),
        validity: memory.cell("scratch", "float64"),
        restarts: memory.cell("scratch", "int64"),
      });
    this.bestLevels = instruments.map((_, i) =>
      bestLevels(memory, Math.max(1, ...this.#sourcesOf(i).map(({ depth }) => depth))),
    );
    this.#warmUps = new WarmUps(memory, setting.clock, graph.joined([...features, ...labels.inputs]).warmUps);
    this.#bridges = new Bridges(memory, setting.clock, this.#warmUps);
    this.#ended = this.#bridges.isEmpty ? [] : instruments.map(() => memory.cell("scratch", "int64"));
    this.#starts = new Map(labels.domains.map((domain) => [domain, memory.cell("state", "float64")]));
    this.#words = { restarting: memory.word(), warming: memory.word(), returned: memory.word() };
    this.#own = memory.struct("state", 1, { warm: "int64", allWarm: "int64", overflowed: "int64" });
    [this.row] = memory.records("state", features.length + labels.inputs.length, ["float64"]);
    this.pluginCall = externalTarget(memory);
    const operandCounts = new Map<number, number>();
    for (const primitive of graph.primitives.values())
      if (primitive.kind === "plugin") operandCounts.set(primitive.index, primitive.operands.length);
    this.pluginOperands = formulas.plugins.all.map(
      (_, i) => memory.records("scratch", defined(operandCounts.get(i)), ["float64"])[0],
    );
  }

  /** How many levels the features read. */
  depthOf(instrument: number): number {
    return Math.max(
      FEED,
      ...this.#required.filter((source) => source.instrument === instrument).map(({ depth }) => depth),
    );
  }

  statusOf(instrument: number): Field {
    return this.#cellsOf(this.#formulas.graph.source(instrument, this.depthOf(instrument))).status;
  }

  reset(code: KernelWriter): void {
    const cells = this.#cells;
    for (const field of [cells.status, ...[...this.#sources.values()].map(({ status }) => status)])
      code.set(field, STATUS.warming);
    for (const field of [cells.bid, cells.ask, cells.score]) code.set(field, Number.NaN);
  }

  write(steps: StepWriter, model: ModelDriver): Step[] {
    const words = this.#words;
    const outputs = [...this.#formulas.features.map(({ node }) => node), ...this.#labels.inputs];
    const inputs = {
      read: this.#read.bind(this),
      isHeld: (code: KernelWriter, warmUp: WarmUp) => this.#warmUps.isHeld(code, warmUp),
      pluginOperands: (index: number) => this.pluginOperands[index],
      callPlugin: (index: number) => [
        ...steps.kernel((code) => code.set(this.#cells.plugin, index)),
        ...steps.call(this.pluginCall, words.returned),
      ],
    };
    const domains = unique([...this.features.domains, ...this.#warmUps.domains, ...this.#labels.domains]);
    const restarts = domains
      .filter(({ sources }) => sources.length > 0)
      .map((domain) => steps.kernel((code) => this.#restart(code, domain)));
    const features = this.features.write(steps, inputs, outputs, this.row);
    const warmUp = steps.when(words.warming, ...this.#warmUp(steps));
    return [
      ...steps.kernel((code) => this.#judgeSources(code)),
      ...steps.when(words.restarting, ...restarts),
      // A slow feature must know whether its inputs are warm before it takes the row.
      ...(this.#bridges.isEmpty ? [...features, ...warmUp] : [...warmUp, ...features]),
      ...steps.kernel((code) => this.#judgeRow(code, model)),
    ];
  }

  /** What a table holds after the features. */
  forLabels(code: KernelWriter): Quantity[] {
    const { graph, features } = this.#formulas;
    const inputs = this.#labels.inputs.map((node, i) =>
      this.#warmUps
        .areWarm(code, graph.factsOf(node).warmUps)
        .choose(code.get(this.row, features.length + i), Number.NaN),
    );
    return [...inputs, ...[...this.#starts.values()].map((field) => code.get(field))];
  }

  #sourcesOf(instrument: number): Source[] {
    return [...this.#sources.keys()].filter((source) => source.instrument === instrument);
  }

  #cellsOf(source: Source): SourceCells {
    return defined(this.#sources.get(source));
  }

  #anyOf(code: KernelWriter, sources: readonly Source[], field: "status" | "restarts"): Quantity {
    return sources.reduce((any, source) => any.or(code.get(this.#cellsOf(source)[field])), code.int(0)).ne(0);
  }

  #judgeSources(code: KernelWriter): void {
    const cells = this.#cells;
    const { overflow } = this.#setting;
    const overflowed = code.flag(overflow);
    for (const [i, ended] of this.#ended.entries()) code.set(ended, overflowed.or(this.#books.hasEnded(code, i)));
    for (const [instrument, best] of this.bestLevels.entries()) {
      const sources = this.#sourcesOf(instrument);
      const verdicts = this.#books.judge(
        code,
        instrument,
        sources.map(({ depth }) => depth),
        code.get(cells.time),
        best,
      );
      for (const [i, { status, broke }] of verdicts.entries()) {
        const own = this.#cellsOf(sources[i]);
        const restarts = broke.or(status.or(code.get(own.status)).ne(STATUS.ready));
        code.set(own.restarts, restarts.or(overflowed));
        code.set(own.validity, status.eq(STATUS.ready).choose(code.real(0), Number.NaN));
        code.set(own.status, status);
        if (instrument !== 0 || sources[i].depth !== 1) continue;
        code.set(cells.priced, status.eq(STATUS.ready));
        code.set(cells.afterBreak, restarts);
        code.set(cells.bid, code.get(best.bidPrices));
        code.set(cells.ask, code.get(best.askPrices));
      }
    }
    code.when(overflowed, () => {
      code.set(overflow, 0);
      code.set(this.#own.overflowed, 1);
    });
    code.set(this.#words.restarting, this.#anyOf(code, [...this.#sources.keys()], "restarts"));
    code.set(this.#words.warming, code.flag(this.#own.allWarm).not());
  }

  #restart(code: KernelWriter, domain: Domain): void {
    code.when(this.#anyOf(code, domain.sources, "restarts"), () => {
      this.features.restart(code, domain);
      this.#warmUps.restart(code, domain);
      if (this.#warmUps.domains.includes(domain)) code.set(this.#words.warming, 1);
      const starts = this.#starts.get(domain);
      if (starts) code.increase(starts, 1);
    });
  }

  #read(code: KernelWriter, node: Node, { field, index }: Extract<Primitive, { kind: "market" }>): Quantity {
    const [source] = this.#formulas.graph.factsOf(node).domain.sources;
    const { instrument } = source;
    const { columns, columnsEach, trades } = this.#books;
    const validity = code.get(this.#cellsOf(source).validity);
    if (field === "valid") return validity;
    if (field === "column") return code.get(columns, instrument * columnsEach + index).sub(validity);
    const levels: Partial<Record<typeof field, Field>> = this.bestLevels[instrument];
    const level = levels[field];
    return (level ? code.get(level, index) : code.get(trades[field as keyof typeof trades], instrument)).sub(validity);
  }

  #warmUp(steps: StepWriter): Step[][] {
    const warmUps = this.#warmUps;
    const batches = new Map<number, WarmUp[]>();
    let size = 0;
    for (const warmUp of warmUps.all) {
      getOrAdd(batches, Math.floor(size / WARM_UPS_PER_KERNEL), () => []).push(warmUp);
      size += warmUp.slow ? WARM_UPS_PER_BRIDGE : 1;
    }
    const advance = [...batches.values()].map((batch) =>
      steps.kernel((code) => {
        for (const warmUp of batch) {
          if (warmUp.slow) this.#bridge(code, warmUp);
          warmUps.advance(code, warmUp);
        }
      }),
    );
    const conclude = steps.kernel((code) => {
      code.set(this.#own.warm, warmUps.areWarm(code, this.featureWarmUps));
      code.set(this.#own.allWarm, warmUps.areWarm(code, warmUps.all));
    });
    return [...advance, conclude];
  }

  #bridge(code: KernelWriter, warmUp: WarmUp): void {
    const { domain } = warmUp;
    const verdict = {
      areGood: this.#anyOf(code, domain.sources, "status").not(),
      broke: this.#anyOf(code, domain.sources, "restarts"),
      ended: domain.sources.map(({ instrument }) => code.flag(this.#ended[instrument])).reduce((a, b) => a.or(b)),
    };
    this.#bridges.decide(code, warmUp, verdict, () => this.features.restart(code, domain, warmUp));
  }

  #judgeRow(code: KernelWriter, model: ModelDriver): void {
    const cells = this.#cells;
    const { warm, overflowed } = this.#own;
    const broken = this.#anyOf(code, this.#required, "status");
    const takes = broken.not().and(code.flag(warm));
    const worst = (): void => {
      const statuses = this.#required.map((source) => code.get(this.#cellsOf(source).status));
      const has = (name: Status): Quantity =>
        statuses.map((status) => status.eq(STATUS[name])).reduce((a, b) => a.or(b));
      code.set(
        cells.status,
        BY_SEVERITY.reduce((milder, name) => has(name).choose(STATUS[name], milder), code.int(0)),
      );
    };
    const check = (): void => {
      const [finite] = code.reduce(0, this.#formulas.features.length, [code.int(0)], (i, count) => [
        count.add(code.get(this.row, i).apply("abs").lt(FLOAT32_LIMIT).as("int64")),
      ]);
      code.set(cells.status, finite.eq(this.#formulas.features.length).choose(STATUS.ready, STATUS["non-finite"]));
      code.set(overflowed, 0);
    };
    code.cases(
      [() => takes, check],
      [() => broken, worst],
      ["otherwise", () => code.set(cells.status, code.flag(overflowed).choose(STATUS.overflow, STATUS.warming))],
    );
    code.set(cells.score, Number.NaN);
    code.set(cells.side, 0);
    this.#books.clearTrades(code);
    model.plan(code, takes, this.#anyOf(code, this.#required, "restarts"));
  }
}
