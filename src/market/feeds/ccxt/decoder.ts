import { z } from "zod";
import type { Market } from "../../market.ts";
import type { MessageDecoder } from "../receiver.ts";
import { MessageError } from "../scanner.ts";

const LEVELS = z.array(z.tuple([z.number(), z.number()]));

const MESSAGE = z.discriminatedUnion("ccxt", [
  z.object({ ccxt: z.literal("book"), bids: LEVELS, asks: LEVELS, contractValue: z.number().optional() }),
  /** Each is a price, a size, and 1 or -1 for the aggressor, or 0. */
  z.object({ ccxt: z.literal("trades"), trades: z.array(z.tuple([z.number(), z.number(), z.number()])) }),
]);

/** What ccxt has told of a symbol. It passes through JSON, so that it can be recorded and replayed. */
export type CcxtMessage = z.output<typeof MESSAGE>;

const text = new TextDecoder();

function read(bytes: Uint8Array): CcxtMessage {
  try {
    return MESSAGE.parse(JSON.parse(text.decode(bytes)));
  } catch (cause) {
    throw new MessageError(`expected a book or trades, but found ${text.decode(bytes.subarray(0, 80))}`, { cause });
  }
}

export class CcxtDecoder implements MessageDecoder {
  readonly exchange = "ccxt";
  /** Each message of the book is one. */
  readonly needsSnapshot = false;
  readonly #market: Market;

  constructor(market: Market) {
    this.#market = market;
  }

  markBroken(): void {
    this.#market.book.broken = true;
  }

  decode(bytes: Uint8Array, start: number, end: number): boolean {
    const market = this.#market;
    const message = read(bytes.subarray(start, end));
    if (message.ccxt === "trades") {
      for (const [price, size, aggressor] of message.trades) market.tradeBy(aggressor, size, price);
    } else {
      market.contractValue = message.contractValue;
      market.setBook(message.bids, message.asks);
    }
    return true;
  }
}
