// The part of ccxt that is used. It is declared here, since the package need not be installed.
import { PretickError } from "../../../base/errors.ts";

export interface CcxtTrade {
  readonly price: number;
  readonly amount: number;
  readonly side?: string;
  readonly timestamp?: number;
}

export interface CcxtMarket {
  readonly inverse?: boolean;
  readonly contractSize?: number;
}

export interface CcxtExchange {
  readonly has: Readonly<Record<string, unknown>>;
  /** The milliseconds between two requests. */
  readonly rateLimit: number;
  loadMarkets(reload?: boolean): Promise<unknown>;
  loadHttpProxyAgent(): Promise<unknown>;
  market(symbol: string): CcxtMarket;
  watchOrderBook(
    symbol: string,
    limit?: number,
  ): Promise<Readonly<Record<"bids" | "asks", Iterable<readonly number[]>>>>;
  watchTrades(symbol: string): Promise<Iterable<CcxtTrade>>;
  close(): Promise<unknown>;
}

const LASTING_ERRORS = ["BadSymbol", "NotSupported", "ArgumentsRequired", "AuthenticationError"] as const;

interface Library extends Readonly<Record<(typeof LASTING_ERRORS)[number], new () => Error>> {
  readonly pro: Readonly<Record<string, new (config: object) => CcxtExchange>> & { readonly exchanges: string[] };
}

export interface OpenedExchange {
  readonly exchange: CcxtExchange;
  /** Whether no retry can mend it. */
  isLasting(error: unknown): boolean;
}

const PACKAGE = "ccxt";

export async function openExchange(name: string, config: object, threads: number): Promise<OpenedExchange> {
  const { default: ccxt }: { default: Library } = await import(PACKAGE).catch((cause: unknown) => {
    const remedy = "npm install --ignore-scripts ccxt";
    const own = "only binance and bybit work without the package ccxt, which does not load";
    throw new PretickError(`cannot reach the exchange ${name}: ${own}: ${remedy}`, { cause });
  });
  const { exchanges } = ccxt.pro;
  if (!exchanges.includes(name))
    throw new PretickError(`ccxt streams no exchange ${name}, only ${exchanges.join(", ")}`);
  const Exchange = ccxt.pro[name];
  const { rateLimit } = new Exchange(config);
  const exchange = new Exchange({ ...config, rateLimit: threads * rateLimit, newUpdates: true });
  const missing = ["watchOrderBook", "watchTrades"].find((method) => !exchange.has[method]);
  if (missing) throw new PretickError(`ccxt has no ${missing} for the exchange ${name}`);
  // Without it, ccxt refuses an address that starts with ws://.
  await exchange.loadHttpProxyAgent();
  return { exchange, isLasting: (error) => LASTING_ERRORS.some((kind) => error instanceof ccxt[kind]) };
}
