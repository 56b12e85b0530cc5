// Plays a recording with no pipeline, to say what it holds.
import type { DataOptions } from "../../data/table.ts";
import type { Instant } from "../../data/time.ts";
import { EVENT_BYTES, EVENT_KINDS, EventBuffer } from "../events.ts";
import type { FileReading } from "../feeds/file-reading.ts";
import { playRecordings } from "../feeds/recording.ts";
import { createMarkets } from "../market.ts";
import { Census } from "./census.ts";
import { Gaps } from "./gaps.ts";

const EVENTS_TOGETHER = 1 << 10;
const KIND_MASK = 0xff;
const SILENCE_NS = 5e9;
/** Months and the days on which clocks change differ by less, and a missing row makes two. */
const SILENCE_PERIODS = 1.5;

export interface Outline {
  readonly reading: FileReading;
  readonly census: Census;
  readonly ticks: number;
  readonly trades: number;
  readonly span: readonly [first: Instant, last: Instant] | undefined;
  /** A longer time between two ticks is a silence. */
  readonly silenceNs: number;
  readonly gaps: Readonly<Record<"silences" | "brokenBooks" | "halts" | "breaks", Gaps>>;
}

export interface OutlineOptions {
  /** 0 for a table of features, which needs no prices. */
  readonly depth: number;
  readonly silenceNs?: number;
}

export async function outlineOf(
  path: string,
  data: DataOptions,
  { depth, silenceNs }: OutlineOptions,
): Promise<Outline> {
  const gaps = { brokenBooks: new Gaps(), halts: new Gaps(), breaks: new Gaps() };
  let period = 0;
  // Whether rows are bars is known only at the end, so both rules are followed.
  const [ofBars, ofTicks] = [0, SILENCE_NS].map((least) => ({
    silences: new Gaps(),
    limit: (): number => silenceNs ?? Math.max(least, SILENCE_PERIODS * period),
  }));
  const rules = [ofBars, ofTicks];

  const event = new Float64Array(6);
  const takeEvents = (): void => {
    for (let index = 0; index < events.count; index++) {
      events.read(index, event, 0);
      const kind = event[0] & KIND_MASK;
      if (kind === EVENT_KINDS.gap) gaps.brokenBooks.open(events);
      else if (kind === EVENT_KINDS.clear) gaps.brokenBooks.close(events);
      else if (kind === EVENT_KINDS.halt) gaps.halts.open(events);
      else if (kind === EVENT_KINDS.resume) gaps.halts.close(events);
      else if (kind === EVENT_KINDS.break) gaps.breaks.add({ from: now(), nanos: 0 });
      else if (kind === EVENT_KINDS.period) period = Number.isFinite(event[2]) ? event[2] : 0;
    }
    events.clear();
  };
  const events: EventBuffer = new EventBuffer(new Uint8Array(EVENTS_TOGETHER * EVENT_BYTES), takeEvents);
  const now = (): Instant => ({ seconds: events.seconds, nanos: events.nanos });

  let ticks = 0;
  let span: [Instant, Instant] | undefined;
  let lastTime = Number.NaN;
  const onTick = (): void => {
    takeEvents();
    span ??= [now(), now()];
    const nanos = events.time - lastTime;
    for (const { silences, limit } of rules) if (nanos > limit()) silences.add({ from: span[1], nanos });
    span[1] = now();
    lastTime = events.time;
    ticks++;
  };

  const [market] = createMarkets(events, [{ name: "", depth, columns: [] }]);
  const census = new Census();
  const readings: FileReading[] = [];
  await playRecordings([path], data, market, onTick, { census, onReading: (reading) => readings.push(reading) });
  takeEvents();
  gaps.brokenBooks.close();
  gaps.halts.close();
  const [reading] = readings;
  const { silences, limit } = reading.holds === "bars" ? ofBars : ofTicks;
  return { reading, census, ticks, trades: market.trades, span, silenceNs: limit(), gaps: { silences, ...gaps } };
}
