// Says whose each recording is, from arguments such as `eth=FILE btc=FILE eth=FILE2`.
import { existsSync } from "node:fs";
import { PretickError } from "../../base/errors.ts";
import { getOrAdd } from "../../base/lists.ts";
import { pathsLike } from "../../data/patterns.ts";
import type { DataOptions } from "../../data/table.ts";
import type { Feed } from "../market.ts";
import type { ReadingListener } from "./file-reading.ts";
import { mergedFeed } from "./merged.ts";
import { playRecordings } from "./recording.ts";

/** The part of a pipeline's file that says how its recordings are read. */
export interface RecordingSources {
  readonly data?: DataOptions;
  readonly symbols?: readonly string[];
  /** An instrument's `data` overrides the file's own, key by key. */
  readonly instruments?: Readonly<Record<string, { readonly symbol?: string; readonly data?: DataOptions }>>;
}

const NAMED_FILE = /^([A-Za-z_]\w*)=/;

/** The files of a pipeline with one instrument need no name. With `symbols`, a file is one symbol's, or holds them all. */
export class RecordingArguments {
  /** The first instrument's name, or "" if it has none, and the others'. */
  readonly #names: readonly string[];
  readonly #symbols: readonly string[] | undefined;
  readonly #ofInstrument = new Map<string, string[]>();
  readonly #ofSymbol = new Map<string, string[]>();

  constructor({ instruments, symbols }: RecordingSources, args: readonly string[]) {
    const names = Object.keys(instruments ?? {});
    const known = new Set(symbols?.map((symbol) => symbol.toUpperCase()));
    this.#names = instruments ? names : [""];
    this.#symbols = symbols;
    for (const argument of args) {
      const name = argument.slice(0, Math.max(0, argument.indexOf("=")));
      const path = argument.slice(name.length + 1);
      if (!names.includes(name) && !known.has(name.toUpperCase())) {
        refuseUnnamed(argument, names, symbols !== undefined);
        getOrAdd(this.#ofInstrument, this.#names[0], () => []).push(argument);
      } else if (path === "") throw new PretickError(`${argument} names no file: write ${name}=FILE, with no space`);
      else if (names.includes(name)) getOrAdd(this.#ofInstrument, name, () => []).push(...filesOf(path));
      else getOrAdd(this.#ofSymbol, name.toUpperCase(), () => []).push(...filesOf(path));
    }
  }

  /** The first instrument's files that are not one symbol's. */
  get shared(): readonly string[] {
    return this.#ofInstrument.get(this.#names[0]) ?? [];
  }

  /** With a `symbol` of the file's `symbols`, the config must be that symbol's own. */
  feedOf({ data, instruments }: RecordingSources, symbol?: string, onReading?: ReadingListener): Feed {
    const named = { instruments, symbols: this.#symbols, chosen: symbol };
    const feeds = this.#names.map((name, i): [string, Feed] => {
      const traded = i === 0 ? symbol : undefined;
      const own = traded === undefined ? undefined : this.#ofSymbol.get(traded.toUpperCase());
      const paths = own ?? this.#ofInstrument.get(name) ?? [];
      if (paths.length === 0 && (traded ?? name) !== "")
        throw new PretickError(
          `the ${traded ? "symbol" : "instrument"} ${traded ?? name} has no recording: add ${traded ?? name}=FILE`,
        );
      const options = { ...data, ...instruments?.[name].data };
      const only = own ? undefined : traded;
      return [
        name,
        async (market, onTick) =>
          void (await playRecordings(paths, options, market, onTick, { onReading, only, named })),
      ];
    });
    return feeds.length === 1 ? feeds[0][1] : mergedFeed(Object.fromEntries(feeds));
  }
}

function filesOf(pattern: string): string[] {
  const paths = pathsLike(pattern);
  if (paths.length === 0) throw new PretickError(`no file's name fits ${pattern}`);
  return paths;
}

function refuseUnnamed(argument: string, names: readonly string[], hasSymbols: boolean): void {
  const [, name] = NAMED_FILE.exec(argument) ?? [];
  // A path may hold an equals sign too, as date=2024-08-08/book.csv does.
  if (name !== undefined && !existsSync(argument)) {
    const known = names.length > 0 && !hasSymbols ? `, only ${names.join(", ")}` : "";
    const kind = hasSymbols ? "symbol or instrument" : "instrument";
    throw new PretickError(`there is no file ${argument}, and the pipeline has no ${kind} ${name}${known}`);
  }
  if (names.length > 1) {
    const choices = names.map((known) => `${known}=${argument}`).join(" or ");
    throw new PretickError(`the pipeline has several instruments, so say whose file this is: ${choices}`);
  }
}
