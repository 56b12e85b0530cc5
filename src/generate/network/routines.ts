// Lowers a network's graphs to routines, and lays out its weights and memory.
import { getOrAdd, range, roundUp } from "../../base/lists.ts";
import type { Machine } from "../../base/machine.ts";
import { type DType, rowMajorStrides, type Shape, sizeOf } from "../../base/tensor.ts";
import type { Node, NodeOf } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { Assembler } from "../../kernels/assembler.ts";
import type { Routine, Step } from "../../kernels/ir.ts";
import { linkMemory, linkWeights } from "../../kernels/link.ts";
import { lowerGraph } from "../../kernels/lower.ts";
import { paneledSize } from "../../kernels/panels.ts";
import { whole } from "../../kernels/slots.ts";
import { type Buffer, movedBy, type Placement } from "../../kernels/storage.ts";
import { assign, Control, invoke, plus } from "../../kernels/stream/control.ts";
import { attend, feedForward, mix, norm, project, type Scope, score } from "./graphs.ts";
import * as plans from "./plan.ts";
import { BIN, BLOCK, type LinearName, MOST_ROWS, MOST_SCORED, type NetworkPlan, type WeightName } from "./plan.ts";

/** A value and where it goes. Without a place, it goes wherever is best. */
type Output = readonly [value: Node, place?: Placement];
type Build = (scope: Scope, input: (place: Placement, shape: Shape) => Node) => readonly Output[];

function tensor(shape: Shape, dtype: DType = "float32", given?: Buffer["given"], size = sizeOf(shape)): Placement {
  return { buffer: { dtype, size, given, depth: 0 }, offset: 0, steps: rowMajorStrides(shape), repeats: [] };
}

/**
 * A network's entry points. There is the code of one layer for each number of rows, and a cursor steps it through the
 * layers' weights and caches. All of them read the same weights, and give a token the same bits.
 */
export class NetworkRoutines {
  readonly #control = new Control();
  readonly #layer = this.#control.word();
  readonly #words = { position: this.#control.word(), blocks: this.#control.word(), firstScored: this.#control.word() };
  readonly #weights = new Map<WeightName, Placement>();
  readonly #surveyed = new Map<LinearName, Placement>();
  readonly #ports: Record<plans.PortName, Placement>;
  /** The heads are shared out, so that each thread has a scan, and a cache, of its own. */
  readonly #caches: readonly { first: number; shape: Shape; keys: Placement; values: Placement }[];
  readonly #plan: NetworkPlan;
  readonly #assembler: Assembler;
  readonly #machine: Machine;
  readonly #threads: number;

  constructor(plan: NetworkPlan, assembler: Assembler, machine: Machine, threads: number) {
    this.#plan = plan;
    this.#assembler = assembler;
    this.#machine = machine;
    this.#threads = threads;
    const { width, keyHeads, headWidth } = plan.architecture;
    const columns = plans.paddedVocabulary(plan.architecture);
    this.#ports = {
      rows: tensor([MOST_ROWS + MOST_SCORED, width]),
      positions: tensor([MOST_ROWS]),
      cosines: tensor([MOST_ROWS, headWidth]),
      sines: tensor([MOST_ROWS, headWidth]),
      sharpness: tensor([]),
      logits: tensor([MOST_SCORED, columns]),
      peaks: tensor([MOST_SCORED, columns / BIN]),
      masses: tensor([MOST_SCORED, columns / BIN]),
    };
    const shares = Math.min(threads, keyHeads);
    this.#caches = range(shares).map((share) => {
      const [first, end] = [share, share + 1].map((bound) => Math.ceil((bound * keyHeads) / shares));
      // The unused rows of a pass are written too.
      const shape = [end - first, roundUp(plan.context + MOST_ROWS, BLOCK), headWidth];
      return { first, shape, keys: this.#perLayer(tensor(shape)), values: this.#perLayer(tensor(shape)) };
    });
  }

  link(network: number): { entries: readonly Routine[]; layout: plans.NetworkLayout } {
    const { rowCounts, precision } = this.#plan;
    const name = plans.entryOf.bind(null, network);
    const entries = [
      ...rowCounts.map((rows) => this.#layers(name("layers", rows), rows)),
      ...rowCounts.filter((rows) => rows <= MOST_SCORED).map((rows) => this.#head(name("head", rows), rows)),
      ...(plans.isInteger(precision) ? [this.#survey(name("survey", MOST_ROWS))] : []),
    ];
    const ports = Object.entries({ ...this.#ports, ...this.#words });
    const lasting = [
      this.#assembler.status,
      ...ports.map(([, place]) => place),
      ...this.#caches.flatMap(({ keys, values }) => [keys, values]),
      // Up to here, all precisions of a model have the same layout, and so can work on one memory.
      ...this.#surveyed.values(),
    ];
    const weights = linkWeights(entries);
    const memory = linkMemory(
      entries,
      lasting.map(({ buffer }) => buffer),
      weights,
      this.#threads,
    );
    const spans = (places: Iterable<readonly [string, Placement]>): Record<string, plans.Span> =>
      Object.fromEntries(
        [...places].map(([key, place]) => [
          key,
          { offset: memory.offsetOf(place), length: place.cursors?.[0][1] ?? place.buffer.size - place.offset },
        ]),
      );
    const layout = {
      constants: weights.bytes,
      weightBytes: weights.byteLength,
      memoryBytes: memory.bytes,
      weights: spans(this.#weights),
      ports: spans(ports),
      surveyed: spans(this.#surveyed),
    };
    return { entries: memory.entries, layout };
  }

  #perLayer({ buffer, ...place }: Placement): Placement {
    const size = roundUp(buffer.size, this.#assembler.lanes);
    return movedBy({ ...place, buffer: { ...buffer, size: size * this.#plan.architecture.layers } }, this.#layer, size);
  }

  #weight(name: WeightName, shape: Shape, dtype: DType): Placement {
    return getOrAdd(this.#weights, name, () => {
      const packedFormat = name.endsWith(".matrix") ? plans.PACKED_FORMATS[this.#plan.precision] : undefined;
      const paneled = shape.length > 1;
      const size = paneled
        ? paneledSize(shape[0], sizeOf(shape.slice(1)), this.#assembler.lanes, packedFormat)
        : shape[0];
      const place = tensor(shape, dtype, { paneled, packedFormat }, size);
      return plans.isFinal(name) ? place : this.#perLayer(place);
    });
  }

  /** Makes a graph and its kernels. A survey also keeps the input of each product. */
  #lower(build: Build, surveys = false): Placement[] {
    const ops = new Ops();
    const places = new Map<NodeOf<"input">, Placement>();
    const input = (place: Placement, shape: Shape): Node => {
      const node = ops.input("", place.buffer.dtype, shape);
      places.set(node, place);
      return node;
    };
    const observed: Output[] = [];
    const scope: Scope = {
      ops,
      plan: this.#plan,
      machine: this.#machine,
      weight: (name, shape, dtype = "float32") => input(this.#weight(name, shape, dtype), shape),
      observe: (name, x) => {
        if (!surveys) return;
        this.#surveyed.set(name, plans.isFinal(name) ? tensor(x.shape) : this.#perLayer(tensor(x.shape)));
        observed.push([x, this.#surveyed.get(name)]);
      },
    };
    const outputs = [...build(scope, input), ...observed];
    return lowerGraph(
      this.#assembler,
      { inputs: [...places.keys()], outputs: outputs.map(([value]) => value) },
      [...places.values()],
      outputs.map(
        ([{ dtype, shape }, placement]) => placement && whole({ dtype, shape, depth: 0, home: { placement } }),
      ),
    );
  }

  /** Three graphs, since the cache is read after it is written, and the rows are overwritten after they are read. */
  #oneLayer(rows: number, surveys: boolean): void {
    const { width, heads, keyHeads, headWidth } = this.#plan.architecture;
    const ports = this.#ports;
    const { position, blocks } = this.#words;
    const perKey = heads / keyHeads;
    const [queries] = this.#lower((scope, input) => {
      const turns = [ports.cosines, ports.sines].map((place) => input(place, [rows, headWidth]));
      const [query, key, value] = project(scope, input(ports.rows, [rows, width]), turns);
      const appended = this.#caches.flatMap(({ first, shape, keys, values }): Output[] => [
        [scope.ops.slice(key, 0, first, shape[0]), movedBy(keys, position, headWidth)],
        [scope.ops.slice(value, 0, first, shape[0]), movedBy(values, position, headWidth)],
      ]);
      return [[query], ...appended];
    }, surveys);
    const [mixed] = this.#lower((scope, input) => {
      const attended = this.#caches.map(({ first, shape, keys, values }) =>
        attend(
          scope.ops,
          scope.ops.slice(input(queries, [heads, rows, headWidth]), 0, first * perKey, shape[0] * perKey),
          input({ ...keys, scanLimit: blocks }, shape),
          input(values, shape),
          input(ports.positions, [rows]),
        ),
      );
      return [[mix(scope, input(ports.rows, [rows, width]), attended)]];
    }, surveys);
    this.#lower((scope, input) => [[feedForward(scope, input(mixed, [rows, width])), ports.rows]], surveys);
  }

  #layers(name: string, rows: number, surveys = false): Routine<Placement> {
    const layer = this.#assembler.routine(`${name}_one`, () => this.#oneLayer(rows, surveys));
    const steps: Step<Placement>[] = [
      ...assign([this.#layer, 0]),
      ...this.#control.times(
        this.#plan.architecture.layers,
        invoke(layer),
        assign([this.#layer, plus(this.#layer, 1)]),
      ),
    ];
    return { name, steps };
  }

  #head(name: string, rows: number): Routine<Placement> {
    const { width } = this.#plan.architecture;
    const ports = this.#ports;
    return this.#assembler.routine(name, () =>
      this.#lower((scope, input) => {
        const x = input(movedBy(ports.rows, this.#words.firstScored, width), [rows, width]);
        const places = [ports.logits, ports.peaks, ports.masses];
        return score(scope, x, input(ports.sharpness, [])).map((value, i) => [value, places[i]]);
      }),
    );
  }

  #survey(name: string): Routine<Placement> {
    const shape = [MOST_ROWS, this.#plan.architecture.width];
    const last = this.#assembler.routine(`${name}_last`, () =>
      this.#lower((scope, input) => {
        scope.observe("head", norm(scope, "finalNorm", input(this.#ports.rows, shape)));
        return [];
      }, true),
    );
    return { name, steps: [...this.#layers(name, MOST_ROWS, true).steps, ...invoke(last)] };
  }
}
