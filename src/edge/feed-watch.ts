import type { PipelineConfig } from "../market/pipeline/config.ts";
import type { Status } from "../runtime/pipeline-manifest.ts";
import type { SymbolBoard } from "./hot/board.ts";

/** A bar may come this many of its periods after the last. */
const PERIODS_OF_PATIENCE = 2;
const MOST_NAMED = 5;

/** What the node knows of one symbol's feed. */
export class FeedWatch {
  /** Of its last tick. */
  status: Status = "warming";
  hasEnded = false;
  failure: string | undefined = undefined;
  readonly #symbol: number;
  readonly #board: SymbolBoard;
  readonly #staleAfter: number;
  readonly #speed: number;
  #messages = 0;
  /** Until the feed starts, it is not expected to say anything. */
  #heardAt = Infinity;

  constructor(symbol: number, board: SymbolBoard, { staleAfter }: PipelineConfig, speed = 1) {
    this.#symbol = symbol;
    this.#board = board;
    this.#staleAfter = staleAfter;
    this.#speed = Math.min(1, speed);
  }

  start(): void {
    this.#heardAt = performance.now();
  }

  /** Call it often. */
  look(now = performance.now()): void {
    const messages = this.#board.messagesOf(this.#symbol);
    if (messages !== this.#messages) this.#heardAt = now;
    this.#messages = messages;
  }

  get isAnswering(): boolean {
    return this.status === "ready" && !this.hasEnded && this.trouble === undefined;
  }

  get trouble(): string | undefined {
    if (this.hasEnded) return this.failure && `has failed: ${this.failure}`;
    this.look();
    const patience = Math.max(this.#staleAfter, PERIODS_OF_PATIENCE * this.#board.periodOf(this.#symbol));
    const silence = performance.now() - this.#heardAt;
    if (silence > patience / 1e6 / this.#speed) return `has been silent for ${Math.round(silence / 1000)} s`;
    return this.status === "stale" ? "is stale" : undefined;
  }
}

/** A sentence for each of the first feeds that have trouble. */
export function feedFaults(feeds: readonly FeedWatch[], pipeline: string, symbols?: readonly string[]): string[] {
  const faults = feeds.flatMap(({ trouble }, i) =>
    trouble ? `the feed of ${symbols ? `${symbols[i]} in ${pipeline}` : pipeline} ${trouble}` : [],
  );
  const others = faults.length - MOST_NAMED;
  return others > 0 ? [...faults.slice(0, MOST_NAMED), `${others} more feeds of ${pipeline} have trouble`] : faults;
}
