import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { type Feeds, type LoadedFeatures, Pipeline, type RunOptions } from "../../market/pipeline/pipeline.ts";
import type { Status } from "../../runtime/pipeline-manifest.ts";
import type { AdoptedEngine } from "./engine.ts";
import type { Mailbox } from "./mailbox.ts";
import { EVENT, FAILURE_SHIFT, type TickRing } from "./ring.ts";
import { ModelSwaps } from "./swaps.ts";

/** Reading the clock is most of what telemetry costs, so one tick in so many is timed. A prime follows no feed's rhythm. */
const TIME_EVERY = 13;
const PAGE_BYTES = 4096;
/** A message may have to wait for a model that runs only to stay warm, so no slower one does. */
const QUICK_MILLIS = 0.002;

/** A pipeline whose model the node can change. It times its stages, and leaves a record of each row in a ring. */
export class TimedPipeline extends Pipeline {
  readonly swaps: ModelSwaps;
  /** For a feed that gives the thread no time between ticks in which to run slices. */
  preparesAtOnce = false;
  readonly #ring: TickRing;
  readonly #mailbox: Mailbox;
  readonly #clock = performance;
  readonly #details = {
    seconds: Number.NaN,
    nanos: 0,
    events: 0,
    swap: 0,
    answer: Number.NaN,
    features: Number.NaN,
    after: Number.NaN,
  };
  /** When the last row's message came, if that row is timed. */
  #start = Number.NaN;
  #untilTimed = TIME_EVERY - 1;
  #unrecorded = false;
  #hasMoreToPrepare = false;
  #quickEngine: AdoptedEngine | undefined = undefined;
  #onSignal: (signal: this) => void = () => this.record();

  constructor(features: LoadedFeatures, config: PipelineConfig, ring: TickRing, mailbox: Mailbox) {
    super(features, undefined, config);
    this.#ring = ring;
    this.#mailbox = mailbox;
    this.swaps = new ModelSwaps({ settle: () => this.settle(), bind: (scorer) => this.bind(scorer) }, ring, mailbox);
    // Written once here, so that no tick takes a page fault.
    const { bytes } = this.memory;
    for (let at = 0; at < bytes.length; at += PAGE_BYTES) Atomics.or(bytes, at, 0);
  }

  /** The number of the present tick, from 0 when the node starts. */
  get sequence(): number {
    return this.#ring.head;
  }

  /** `onSignal` must call `record`. */
  override run(feeds: Feeds, onSignal: (signal: this) => void, options?: RunOptions): Promise<void> {
    this.#onSignal = onSignal;
    return super.run(feeds, onSignal, options);
  }

  override answer(): Status {
    super.answer();
    this.#judgeAnswer();
    const details = this.#details;
    details.answer = this.#elapsed();
    if (this.status === "ready" && details.answer - details.features < QUICK_MILLIS)
      this.#quickEngine = this.swaps.engine;
    return this.status;
  }

  /** Call it once the signal is out. */
  record(): void {
    this.#unrecorded = false;
    this.#stage();
    this.#ring.publish();
    this.#details.after = Number.NaN;
    if (this.side !== 0) this.#ring.wakeReader();
  }

  /** No row waits for its answer, and the model is prepared for the next. */
  get isIdle(): boolean {
    return !this.#unrecorded && !this.#hasMoreToPrepare;
  }

  /** The bound model, if it keeps nothing between rows and has been seen to answer quickly. */
  get quickSession(): AdoptedEngine | undefined {
    const { engine } = this.swaps;
    return engine === this.#quickEngine && !engine?.streams && this.memory.isNative ? engine : undefined;
  }

  /** Carries out the node's command, if one waits, and starts to prepare. The time since the answer goes into the next tick's record. */
  attend(): void {
    this.#finishRow();
    const command = this.#mailbox.isFull ? this.#mailbox.read() : undefined;
    this.swaps.step(command);
    this.#hasMoreToPrepare = !this.preparesAtOnce && this.swaps.engine?.streams === true;
    if (this.preparesAtOnce) this.prepare();
    else super.afterSignal();
    if (command !== undefined) this.#mailbox.markHandled();
    this.#details.after = this.#elapsed() - this.#details.answer;
    this.#start = Number.NaN;
  }

  /** It does nothing while a row waits for its answer. */
  override prepareStep(): boolean {
    if (this.#unrecorded || !this.#hasMoreToPrepare) return false;
    this.#hasMoreToPrepare = super.prepareStep();
    return this.#hasMoreToPrepare;
  }

  protected override afterSignal(): void {
    this.attend();
  }

  protected override nextRow(answering: boolean): boolean {
    if (!this.hasEvents) return super.nextRow(answering);
    if (this.swaps.isDue(this.#ring.head + Number(this.#unrecorded))) {
      this.#finishRow();
      this.swaps.step(undefined);
    }
    // In a burst, the last row goes without an answer if these events make another.
    if (this.#unrecorded) this.#stage();
    const timed = this.#untilTimed === 0;
    const start = timed ? this.#clock.now() : Number.NaN;
    if (!super.nextRow(answering && !timed)) return false;
    const details = this.#details;
    this.#start = start;
    details.features = this.#elapsed();
    details.answer = Number.NaN;
    details.events = this.memory.halves[this.manifest.cells.modelEvents / 4];
    if (this.#unrecorded) this.#ring.publish();
    this.#unrecorded = true;
    this.#untilTimed = (this.#untilTimed || TIME_EVERY) - 1;
    if (!answering) return true;
    if (timed) this.answer();
    else this.#judgeAnswer();
    return true;
  }

  protected override modelFailed(status: number): void {
    const { engine } = this.swaps;
    if (engine) engine.failure = status;
  }

  /** A row of a burst cannot wait for its answer across a change of model. */
  #finishRow(): void {
    if (!this.#unrecorded) return;
    this.answer();
    this.#onSignal(this);
  }

  /** Without a model a row is `warming`, and after a failed check it has no score. */
  #judgeAnswer(): void {
    const { engine } = this.swaps;
    const details = this.#details;
    if (engine === undefined) {
      if (this.status === "ready") this.status = "warming";
      return;
    }
    details.events |= EVENT.asked;
    if (engine.failure === 0 || !(details.events & EVENT.took)) return;
    details.events |= engine.failure << FAILURE_SHIFT;
    engine.failure = 0;
    this.status = "non-finite";
    this.score = Number.NaN;
    this.side = 0;
  }

  #stage(): void {
    const details = this.#details;
    const { halves } = this.memory;
    const at = this.manifest.cells.time / 4;
    // A BigInt would be allocated. The seconds are off by at most one, and the low half says which way.
    const seconds = Math.floor((halves[at + 1] * 2 ** 32 + (halves[at] >>> 0)) / 1e9);
    const nanos = (halves[at] - Math.imul(seconds, 1e9)) | 0;
    const carry = Math.floor(nanos / 1e9);
    details.seconds = seconds + carry;
    details.nanos = nanos - 1e9 * carry;
    details.swap = this.swaps.number;
    this.#ring.stage(this, details);
  }

  #elapsed(): number {
    return Number.isNaN(this.#start) ? Number.NaN : this.#clock.now() - this.#start;
  }
}
