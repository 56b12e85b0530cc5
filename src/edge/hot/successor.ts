import type { Engine } from "../../market/pipeline/engine.ts";
import type { Scorer } from "../../market/pipeline/scorer.ts";
import { EVENT, type Tick } from "./tick.ts";

/** A model that follows one symbol's rows until it takes over. */
export class Successor<Kind extends Engine> {
  readonly scorer: Scorer<Kind>;
  /** It has given a finite score since its rows last broke off. */
  isReady: boolean;

  constructor(scorer: Scorer<Kind>, isReady = false) {
    this.scorer = scorer;
    this.isReady = isReady;
  }

  /** Row by row, since a stream that takes a burst has work left for later. */
  follow(tick: Tick): void {
    const { scorer } = this;
    tick.replayTo(scorer);
    if (tick.events & EVENT.reset) this.isReady = false;
    if (!this.isReady && tick.isScorable) this.isReady = scorer.answer() === "ready" && Number.isFinite(scorer.score);
    scorer.prepare();
  }

  reset(): void {
    this.scorer.reset();
    this.isReady = false;
  }
}
