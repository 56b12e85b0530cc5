// Notices that a recording was given to the wrong one of a pipeline's instruments, as by `eth=btc.gz btc=eth.gz`.
import { PretickError } from "../../base/errors.ts";
import { MESSAGE_SYMBOL } from "../replay/census.ts";

/** The keys of a pipeline's file that name symbols, and which of its `symbols` is played, if one is chosen. */
export interface NamedSymbols {
  readonly instruments?: Readonly<Record<string, { readonly symbol?: string }>>;
  readonly symbols?: readonly string[];
  readonly chosen?: string;
}

/** A symbol that the pipeline does not name may stand in for any, to try the features on another market. */
function refuseMixUp(held: string, name: string, { instruments = {}, symbols = [], chosen }: NamedSymbols): void {
  const isHeld = (symbol: string | undefined): boolean => symbol?.toUpperCase() === held;
  const isTraded = symbols.length > 0 && name === (Object.keys(instruments).at(0) ?? name);
  const own = isTraded ? (chosen ?? symbols.find(isHeld) ?? "one of its symbols") : instruments[name]?.symbol;
  if (own === undefined || isHeld(own)) return;
  const owner = Object.keys(instruments).find((other) => other !== name && isHeld(instruments[other].symbol));
  if (owner === undefined && !symbols.some(isHeld)) return;
  const whose = owner === undefined ? "another of the pipeline's symbols" : `the instrument ${owner}`;
  throw new PretickError(`it holds ${held}, which is ${whose}, but it was given for ${own}`);
}

/** Passes on an exchange's messages for the instrument `name`, and checks the first symbol in them. */
export async function* checkedForMixUp(
  chunks: AsyncIterable<Buffer>,
  name: string,
  named: NamedSymbols,
): AsyncGenerator<Buffer, void> {
  let held: string | undefined;
  for await (const chunk of chunks) {
    if (held === undefined) {
      const [, stream, topic, symbol] = MESSAGE_SYMBOL.exec(chunk.toString("latin1")) ?? [];
      held = (stream ?? topic ?? symbol)?.toUpperCase();
      if (held !== undefined) refuseMixUp(held, name, named);
    }
    yield chunk;
  }
}
