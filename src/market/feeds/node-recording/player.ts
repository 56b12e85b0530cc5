// Plays a node's recordings into pipelines, which need not have the features, or all the instruments, that the node had.

import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs";
import { PretickError } from "../../../base/errors.ts";
import { located } from "../../../data/place.ts";
import { beginsRecording } from "../../../data/unpack.ts";
import { reading } from "../../../runtime/files.ts";
import type { Feed, Market } from "../../market.ts";
import type { Census } from "../../replay/census.ts";
import type { FileReading, ReadingListener } from "../file-reading.ts";
import type { NodeRecordingPosition } from "../play-options.ts";
import { groupFeeds } from "../symbols/group.ts";
import type { RecordingHeader } from "./format.ts";
import { readRecording } from "./lines.ts";
import { SymbolPlayer } from "./symbol-player.ts";

const SIGN_BYTES = 1024;
const NAMES_SHOWN = 8;
const READING: FileReading = { layout: "Pretick", holds: "messages" };

/** One pipeline that a recording is played into. */
export interface RecordingTarget {
  /** All of its instruments, or one. */
  readonly markets: readonly Market[];
  readonly onTick: () => void;
  /** Its `data.symbol`. */
  readonly symbol: string | undefined;
  /** With it, all symbols or instruments are counted, and by default the first is played. */
  readonly census?: Census;
  /** With it, an error ends this target alone. */
  readonly onError?: (error: unknown) => void;
}

const isSame = (a: string | undefined, b: string | undefined): boolean =>
  a !== undefined && a.toUpperCase() === b?.toUpperCase();
const listed = (names: readonly string[]): string =>
  names.slice(0, NAMES_SHOWN).join(", ") +
  (names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "");

/** Which of the file's symbols a target takes, and the market for each of that symbol's instruments. */
function choose({ symbols, instruments }: RecordingHeader, target: RecordingTarget) {
  const markets: (Market | undefined)[] = instruments.map(() => undefined);
  const symbolOf = (market: Market): string | undefined =>
    market === target.markets[0] ? (target.symbol ?? market.symbol) : market.symbol;
  const wanted = symbolOf(target.markets[0]);
  const symbol = symbols?.findIndex((one) => isSame(one, wanted)) ?? -1;
  const takesFirst = target.census !== undefined && wanted === undefined;
  for (const market of target.markets) {
    const isNamed = (one: (typeof instruments)[number]): boolean => one.name !== "" && one.name === market.name;
    const places = [
      instruments.findIndex(isNamed),
      instruments.findIndex((one) => isSame(one.symbol ?? one.name, symbolOf(market))),
      instruments.length === 1 || takesFirst || (symbol >= 0 && market === target.markets[0]) ? 0 : -1,
    ];
    const place = places.find((one) => one >= 0 && !markets[one]);
    if (place === undefined) {
      const held = listed(instruments.map(({ name, symbol }) => [name, symbol].filter(Boolean).join(" ") || "one"));
      const what = market.name ? `no instrument ${market.name}` : "several instruments";
      throw new PretickError(`it has ${what}: name one as the node did, or set data.symbol. It holds ${held}`);
    }
    markets[place] = market;
  }
  if (symbols && symbol < 0 && !takesFirst && markets[0] && (symbols.length > 1 || target.symbol !== undefined)) {
    const what = wanted === undefined ? "several symbols" : `no symbol ${wanted}`;
    throw new PretickError(`it has ${what}: set data.symbol to one of ${listed(symbols)}`);
  }
  const own = instruments[0].symbol;
  if (!symbols && instruments.length === 1 && own && target.symbol && !isSame(own, target.symbol))
    throw new PretickError(`it has no symbol ${target.symbol}, only ${own}`);
  return { symbol: Math.max(0, symbol), markets };
}

/** What `inspect` calls each symbol's instruments. Those that all symbols share are counted once. */
const censusNames = ({ symbols, instruments }: RecordingHeader): (string | undefined)[][] =>
  (symbols ?? [undefined]).map((own, place) =>
    instruments.map(({ name, symbol }, i) => (i === 0 && own ? own : place === 0 ? (symbol ?? name) : undefined)),
  );

/** A file that continues the last one is played as if the two were one. Any other begins with a break, and its own books. */
export class NodeRecordingPlayer {
  readonly #targets: readonly RecordingTarget[];
  readonly #players: readonly SymbolPlayer[];
  readonly #failed = new Set<number>();
  #last: Pick<RecordingHeader, "run" | "part"> | undefined;
  #resumed: NodeRecordingPosition | undefined;

  /** `after` is for one target that has taken events before. */
  constructor(targets: readonly RecordingTarget[], after?: { readonly node?: NodeRecordingPosition }) {
    this.#targets = targets;
    this.#players = targets.map(({ onTick }) => new SymbolPlayer(onTick));
    this.#players[0].hasPlayed = after !== undefined;
    this.#last = after?.node;
    this.#resumed = after?.node;
  }

  get position(): NodeRecordingPosition | undefined {
    const [{ isFollowing, decoders }] = this.#players;
    return this.#last && isFollowing ? { run: this.#last.run, part: this.#last.part, decoders } : undefined;
  }

  async play(path: string): Promise<FileReading> {
    const bySymbol: number[][] = [];
    const [{ census }] = this.#targets;
    let names: (string | undefined)[][] = [];
    let played: string | undefined;
    const { merging } = this.#targets[0].markets[0];
    await readRecording(path, {
      header: (header) => {
        const continues = header.run === this.#last?.run && header.part === this.#last.part + 1;
        for (const [i, player] of this.#players.entries()) {
          try {
            const { symbol, markets } = choose(header, this.#targets[i]);
            if (census) names = censusNames(header);
            played = names[symbol]?.[markets.findIndex(Boolean)];
            player.open(header, markets, continues);
            if (this.#resumed && continues) player.follow(this.#resumed.decoders);
            bySymbol[symbol] = [...(bySymbol[symbol] ?? []), i];
          } catch (error) {
            this.#fail(i, error, path);
          }
        }
        this.#last = header;
        this.#resumed = undefined;
      },
      line: (line) => {
        const name =
          line.word === undefined || line.word === "events" ? names[line.symbol]?.[line.instrument] : undefined;
        if (name !== undefined) census?.admits(name, () => name === played);
        for (const i of bySymbol[line.symbol] ?? []) {
          try {
            if (!this.#failed.has(i)) this.#players[i].take(line);
          } catch (error) {
            this.#fail(i, error, path);
          }
        }
      },
      pause: () => (merging?.isAhead ? merging.turn() : undefined),
    });
    return READING;
  }

  #fail(target: number, error: unknown, path: string): void {
    const { onError } = this.#targets[target];
    if (!onError) throw error;
    this.#failed.add(target);
    onError(located(error, path));
  }
}

/** Whether all the arguments are files that a node has recorded, which say themselves whose each line is. */
export function areNodeRecordings(args: readonly string[]): boolean {
  const head = Buffer.alloc(SIGN_BYTES);
  const isOne = (path: string): boolean => {
    if (!existsSync(path) || !statSync(path).isFile()) return false;
    const file = reading(path, () => openSync(path, "r"));
    try {
      return beginsRecording(head.subarray(0, readSync(file, head)));
    } finally {
      closeSync(file);
    }
  };
  return args.length > 0 && args.every(isOne);
}

async function playAll(paths: readonly string[], targets: readonly RecordingTarget[]): Promise<void> {
  const player = new NodeRecordingPlayer(targets);
  for (const path of paths) await player.play(path).catch((error: unknown) => Promise.reject(located(error, path)));
}

/** All of a pipeline's instruments, in the order in which the node heard them. */
export function nodeRecordingFeed(paths: readonly string[], symbol?: string, onReading?: ReadingListener): Feed {
  return async ({ instruments: markets }, onTick) => {
    await playAll(paths, [{ markets, onTick, symbol }]);
    for (const path of paths) onReading?.(READING, path);
  };
}

/** A feed for each of some symbols. The files are read once for all. */
export const nodeRecordingFeeds = (paths: readonly string[], symbols: readonly string[]): Feed[] =>
  groupFeeds(symbols.length, (members) => {
    const targets = members.map((member, i) => ({
      markets: member.market.instruments,
      onTick: member.onTick,
      symbol: symbols[i],
      onError: (error: unknown) => member.fail(error),
    }));
    return playAll(paths, targets);
  });
