import type { Market } from "../../market.ts";
import { MessageLines } from "../lines.ts";
import { BinanceDecoder } from "./decoder.ts";

export class BinanceRecording extends MessageLines<BinanceDecoder> {
  constructor(market: Market) {
    super(market, new BinanceDecoder(market));
  }
}
