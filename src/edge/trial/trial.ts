import { sibling } from "../../base/sibling.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { Subprocess } from "../../service/subprocess.ts";
import type { TickRing } from "../hot/ring.ts";
import type { Tick } from "../hot/tick.ts";
import { horizonOf } from "../outcomes.ts";
import { type Evidence, type Gates, type Judgement, judge } from "./gates.ts";
import type { Shadow, ShadowRelease } from "./shadow.ts";
import { HealthTally } from "./tallies.ts";

const NICENESS = 5;
const TIMEOUT_SECONDS = 60;
/** A shadow that cannot keep up skips ticks. */
const MOST_BEHIND = 1 << 14;

/** The evaluation of one release on one node: its test vectors, then ticks in the shadow, then what it does live. */
export class Trial {
  readonly #shadow = new Subprocess<Shadow>(sibling("./shadow", import.meta.url), NICENESS);
  readonly #rings: readonly TickRing[];
  readonly #gates: Gates;
  #shadowed: Evidence | undefined;
  #fault: string | undefined;
  /** For each ring, the first record that the shadow has not been sent. */
  #sent: readonly number[] = [];
  #live: { readonly health: HealthTally; readonly incumbentP99Micros?: number } | undefined;

  constructor(rings: readonly TickRing[], gates: Gates) {
    this.#rings = rings;
    this.#gates = gates;
  }

  /** Rejects if the model does not load, fails its test vectors, or crashes. The last `history` ticks count too. */
  async open(
    candidate: ShadowRelease,
    incumbent: ShadowRelease | undefined,
    config: PipelineConfig,
    history: number,
  ): Promise<void> {
    const { symbols, execution } = config;
    const settings = { quality: this.#gates.quality, horizon: horizonOf(config), feeBp: execution.feeBp, symbols };
    await this.#shadow.call(TIMEOUT_SECONDS, "open", candidate, incumbent, settings);
    this.#sent = this.#rings.map((ring) => Math.max(0, ring.refresh() - history));
    await this.feed();
  }

  /** Sends the shadow the ticks that have come, unless it is busy. */
  async feed(): Promise<void> {
    if (this.#shadow.backlog > 0) return;
    const batches = this.#rings.map((ring, i) =>
      ring.slice(Math.max(this.#sent[i], ring.refresh() - Math.min(MOST_BEHIND, ring.capacity / 2)), ring.head),
    );
    const live = this.#live;
    this.#sent = this.#rings.map(({ head }) => head);
    const playing = this.#shadow.call(TIMEOUT_SECONDS, "play", batches);
    try {
      const evidence = await playing;
      if (live === this.#live) this.#shadowed = evidence;
    } catch (error) {
      this.#fault = (error as Error).message;
    }
  }

  /** From now on, latency, errors and non-finite scores are those of the pipeline's own thread. */
  goLive(incumbentP99Micros: number | undefined): void {
    this.#live = { health: new HealthTally(), incumbentP99Micros };
    this.#shadowed = undefined;
    this.#shadow.call(TIMEOUT_SECONDS, "forget").catch(() => {});
  }

  addLive(tick: Tick, failures: readonly string[]): void {
    if (!tick.isAnswered || tick.status === "warming") return;
    const { failure, status, nanosIn } = tick;
    if (failure > 0) this.#live?.health.add(nanosIn.answer, "error", failures[failure - 1]);
    else this.#live?.health.add(nanosIn.answer, status === "non-finite" ? status : "score");
  }

  fail(reason: string): void {
    this.#fault = reason;
  }

  judgement(): Judgement {
    if (this.#fault) return { verdict: "fail", reason: this.#fault };
    const live = this.#live;
    const shadowed = this.#shadowed;
    const evidence = live
      ? { ...live, live: true, health: live.health.result(), comparison: shadowed?.comparison, rates: shadowed?.rates }
      : shadowed;
    const judgement = evidence && judge(evidence, this.#gates);
    return judgement && (shadowed || judgement.verdict === "fail") ? judgement : { verdict: "inconclusive" };
  }

  close(): void {
    this.#shadow.close();
  }
}
