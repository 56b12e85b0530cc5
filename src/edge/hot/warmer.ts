import { PretickError } from "../../base/errors.ts";
import { BinanceDecoder } from "../../market/feeds/binance/decoder.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { type LoadedFeatures, Pipeline } from "../../market/pipeline/pipeline.ts";
import { Scorer } from "../../market/pipeline/scorer.ts";
import type { AdoptedEngine } from "./engine.ts";

const QUOTE =
  '{"stream":"btcusdt@bookTicker","data":{"u":100000000000000,"s":"BTCUSDT",' +
  '"b":"60000.00","B":"1.500","a":"60000.10","A":"2.500"}}';
const LAST_ID_DIGIT = QUOTE.indexOf(',"s"') - 1;
const SIZE_DIGITS = [QUOTE.indexOf("1.500"), QUOTE.indexOf("2.500")];
const ZERO = 0x30;
const NINE = 0x39;
const STEP_NANOS = 1e6;
/** The invented clock runs fast, so it stops here, before nanoseconds overflow 64 bits. */
const LAST_SECOND = 8e9;

/**
 * A scratch pipeline on invented quotes. It runs the same code as the real one, which keeps that compiled, cached and
 * predicted, but has books, features and decoders of its own.
 */
export class Warmer extends Pipeline {
  readonly #decoders: readonly BinanceDecoder[];
  readonly #message = Buffer.from(QUOTE);
  readonly #time = { seconds: 1.7e9, nanos: 0 };
  #engine: AdoptedEngine | undefined = undefined;
  #count = 0;

  /** Plugins are the user's code, so they must not see invented rows. */
  static for(features: LoadedFeatures, config: PipelineConfig): Warmer | undefined {
    return features.plugins.length === 0 ? new Warmer(features, config) : undefined;
  }

  private constructor(features: LoadedFeatures, config: PipelineConfig) {
    super(features, undefined, config);
    this.#decoders = this.market.instruments.map((market) => {
      const side = (best: number, step: number): number[][] =>
        Array.from({ length: market.depth + 1 }, (_, level) => [best + level * step, 1]);
      market.advance(this.#time);
      market.setBook(side(60000, -0.1), side(60000.1, 0.1));
      return new BinanceDecoder(market);
    });
  }

  /** Takes one quote. `engine` must keep nothing between calls. Returns false if the features refuse the quote. */
  warm(engine: AdoptedEngine | undefined): boolean {
    if (engine !== this.#engine) this.bind(engine && new Scorer(engine, { threshold: 0 }));
    this.#engine = engine;
    const index = this.#count % this.#decoders.length;
    const market = this.market.instruments[index];
    this.#inventQuote();
    try {
      market.advance(this.#time);
      market.confirmBook();
      this.#decoders[index].decode(this.#message);
      this.tick();
      return true;
    } catch (error) {
      if (!(error instanceof PretickError)) throw error;
      return false;
    }
  }

  /** A check that fails on an invented row says nothing about the model. */
  protected override modelFailed(): void {}

  #inventQuote(): void {
    const message = this.#message;
    const time = this.#time;
    let at = LAST_ID_DIGIT;
    while (message[at] === NINE) message[at--] = ZERO;
    message[at]++;
    this.#count = (this.#count + 1) % 2 ** 30;
    message[SIZE_DIGITS[this.#count & 1]] = ZERO + 1 + (this.#count % 9);
    time.nanos = (time.nanos + STEP_NANOS) % 1e9;
    if (time.nanos === 0 && time.seconds < LAST_SECOND) time.seconds++;
  }
}
