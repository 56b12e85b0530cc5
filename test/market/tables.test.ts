import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { zipSync } from "fflate";
import { describe, expect, test } from "vitest";
import type { FileReading } from "../../src/market/feeds/file-reading.ts";
import { type DataOptions, loadPipeline, recordedFeed } from "../../src/market/index.ts";
import { outlineOf } from "../../src/market/replay/outline.ts";
import { scratchFile } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { bookAfter, messagesOf, ticksOf } from "./support.ts";

/** Rows are parted by a slash between spaces. */
const fileOf = (rows: string, name = "data.csv") => scratchFile(name, rows.replaceAll(" / ", "\n"));
const iso = (time: bigint) => new Date(Number(time / 1_000_000n)).toISOString().replace(/(:00)?(\.000)?Z$/, "");

/** Each tick as its time, its price or its quotes, and the flow so far if there is any. */
async function played(paths: string | string[], options?: DataOptions) {
  const ticks = await ticksOf(paths, options, 2);
  return ticks.map(({ time, bids, asks, flow }) => {
    const levels = [...bids, ...asks].map(([price, size]) => (size === Infinity ? `${price}` : `${price}x${size}`));
    return [iso(time), ...new Set(levels), ...(flow ? [`flow ${flow}`] : [])].join(" ");
  });
}

describe("the time of a row", () => {
  test.each<[string, DataOptions?]>([
    ["date,time,price / 2024-01-31,0D09:30:00.250000000,1 / 2024-01-31,0D13:45:00,2"],
    ["date,time,price / 2024-01-31 00:00:00,0 days 09:30:00.25,1 / 2024-01-31 00:00:00,0 days 13:45:00,2"],
    ["date,time,price / 1706659200000,09:30:00.25,1 / 1706659200000,13:45,2"],
    ["date,time,price / 2024-01-31,1706693400250,1 / 2024-01-31,1706708700000,2"],
    ["date,time,price / 20240131,93000250,1 / 20240131,134500000,2"],
    ["date,timestamp,price / 2024-01-31,09:30:00.25,1 / 2024-01-31,1:45 PM,2"],
    ["TradeDate,UpdateTime,price / 20240131,09:30:00.25,1 / 20240131,13:45:00,2"],
    ["<DATE>,<TIME>,<MSEC>,<LAST> / 20240131,093000,250,1 / 20240131,134500,0,2"],
    ["time,price,stamp_us / 1706693400,1,1706693400250000 / 1706708700,2,1706708700000000"],
    ["time,price / 240131/093000.25,1 / 240131/134500.0,2", { timeFormat: "%y%m%d/%H%M%S.%f" }],
    [
      "date,time,price / Wed 31JAN2024,10.30.00.25 AM+0100,1 / Wed 31JAN2024,1.45.00.0 PMZ,2",
      { timeFormat: "%a %d%b%Y %I.%M.%S.%f %p%z" },
    ],
    ["time,end_time,price / 1706693400.25,1706799999,1 / 1706708700,1706799999,2"],
    ["time,price / 760008600250000000,1 / 760023900000000000,2", { timeFormat: "ns since 2000-01-01" }],
    ["time,price / 45322.3958362269,1 / 45322.5729166667,2", { timeFormat: "days since 1899-12-30" }],
    ["time,price / 16200.25,1 / 31500,2", { timeFormat: "s since 2024-01-31", timeZone: "America/New_York" }],
    ["time,price / 34200.25,1 / 49500,2", { timeFormat: "s since 2024-01-31T00:00Z", timeZone: "Asia/Tokyo" }],
    ["date,time,price / 31/01/2024,34200.25,1 / 31/01/2024,49500,2", { timeFormat: "s since midnight" }],
    [
      "ms_of_day,price,date / 34200250,1,20240131 / 49500000,2,20240131",
      { timeColumn: "ms_of_day", timeFormat: "ms since midnight" },
    ],
    ["time,price / 09:30:00.25,1 / 13:45:00.0,2", { timeFormat: "%T.%f on 2024-01-31" }],
    ["time,price / 2024-031 09:30:00.25,1 / 2024-031 13:45:00.0,2", { timeFormat: "%Y-%j %T.%f" }],
    ["time,close_time,close / 0,34200.25,1 / 34201,49500,2", { timeFormat: "s since 2024-01-31" }],
    ["Time (EET),price / 2024.01.31 11:30:00.250,1 / 2024.01.31 15:45:00,2"],
    ["d,t,price / 20240131,09:30:00.25,1 / 20240131,13:45:00,2", { timeColumn: "t", roles: { date: "d" } }],
  ])("%s", async (rows, options) =>
    expect(await played(fileOf(rows), options)).toEqual(["2024-01-31T09:30:00.250 1", "2024-01-31T13:45 2"]),
  );
});

describe("a bar is known at its end", () => {
  const bars = (header: string, ...times: string[]) => [header, ...times.map((time) => `${time},2,3,1,2`)].join(" / ");
  const endsOf = async (rows: string, options?: DataOptions, name?: string) =>
    (await ticksOf(fileOf(rows, name), options)).map(({ time }) => iso(time));
  const OHLC = "open,high,low,close";

  test.each<[string, DataOptions?, string?]>([
    [bars(`open_time,${OHLC}`, "2024-01-31 09:30", "2024-01-31 09:31")],
    [bars(`Start,${OHLC}`, "2024-01-31 09:31", "2024-01-31 09:30")],
    [bars(`ticker,window_start,${OHLC}`, "A,1706693400000000000", "A,1706693460000000000")],
    [bars(`timestamp,closeTime,${OHLC}`, "1706693400,1706693460", "1706693460,1706693520")],
    [bars(`t,close_time,${OHLC}`, "1706693400,1706693460", "1706693460,1706693520"), { timeColumn: "t" }],
    [bars(`date,start,end,${OHLC}`, "2024-01-31,09:30,09:31", "2024-01-31,09:31,09:32")],
    [bars(`time,${OHLC}`, "2024-01-31 09:30", "2024-01-31 09:31"), { barStamp: "start" }],
    [bars(`time,${OHLC}`, "2024-01-31 09:26", "2024-01-31 09:27"), { barStamp: "start", barLength: "5min" }],
    [bars(`open_time,${OHLC}`, "2024-01-31 09:31", "2024-01-31 09:32"), { barStamp: "end" }],
    [bars(`Gmt time,${OHLC}`, "31.01.2024 09:30:00.000", "31.01.2024 09:31:00.000")],
    [bars(`time,tick_volume,spread,${OHLC}`, "1706693400,5,1", "1706693460,5,1")],
    [
      bars(
        "<DATE>,<TIME>,<TICKVOL>,<SPREAD>,<OPEN>,<HIGH>,<LOW>,<CLOSE>",
        "2024.01.31,09:30,5,1",
        "2024.01.31,09:31,5,1",
      ),
    ],
    ["2024.01.31,09:30,2,3,1,2,5 / 2024.01.31,09:31,2,3,1,2,5"],
    ["20240131 043000;2;3;1;2;0 / 20240131 043100;2;3;1;2;0", {}, "DAT_ASCII_EURUSD_M1_2024.csv"],
  ])("%s %j", async (rows, options, name) =>
    expect(await endsOf(rows, options, name)).toEqual(["2024-01-31T09:31", "2024-01-31T09:32"]),
  );

  test("a short first bar and a pause change no other bar's length", async () => {
    const starts = ["09:30", "10:00", "11:00", "12:00", "15:00"].map((clock) => `2024-01-31 ${clock}`);
    const ends = await endsOf(bars(`start,${OHLC}`, ...starts));
    expect(ends.map((end) => end.slice(11))).toEqual(["10:00", "11:00", "12:00", "13:00", "16:00"]);
  });

  test("no bar is played before its end, however its rows are spaced, ordered and spelled", () => {
    const spellings = [String, (millis: number) => `${millis}000`, (millis: number) => new Date(millis).toISOString()];
    const tables = fc.record({
      length: fc.constantFrom(1e3, 60e3, 3600e3, 86_400e3),
      steps: fc.array(fc.constantFrom(1, 1, 1, 2, 7), { minLength: 1, maxLength: 20 }),
      spell: fc.constantFrom(...spellings),
      newestFirst: fc.boolean(),
    });
    const property = fc.asyncProperty(tables, async ({ length, steps, spell, newestFirst }) => {
      const starts = [Date.parse("2024-01-31")];
      for (const step of steps) starts.push(starts[starts.length - 1] + step * length);
      const times = (newestFirst ? starts.toReversed() : starts).map((millis) => spell(millis));
      const ticks = await ticksOf(fileOf(bars(`open_time,${OHLC}`, ...times)));
      expect(ticks).toHaveLength(starts.length);
      for (const [i, { time }] of ticks.entries()) {
        expect(Number(time / 1_000_000n)).toBeGreaterThanOrEqual(starts[i] + length);
        expect(Number(time / 1_000_000n)).toBeLessThanOrEqual(starts[i + 1] ?? Infinity);
      }
    });
    return fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test("days and months follow the calendar", async () => {
    const options = { barStamp: "start", timeZone: "America/New_York" } as const;
    const days = bars(`date,${OHLC}`, "2024-11-01", "2024-11-02", "2024-11-03", "2024-11-04");
    expect(await endsOf(days, options)).toEqual(["02T04", "03T04", "04T05", "05T05"].map((end) => `2024-11-${end}:00`));
    const months = bars(`start,${OHLC}`, "2023-01-01", "2023-02-01", "2023-03-01");
    expect(await endsOf(months)).toEqual(["02", "03", "04"].map((month) => `2023-${month}-01T00:00`));
  });

  test.each<[string, FileReading["barStamp"], DataOptions?]>([
    [bars(`time,${OHLC}`, "1706693400"), "unknown"],
    ["date,close / 2024-01-31,1", "unknown"],
    [bars(`time,${OHLC}`, "1706693400"), "end", { barStamp: "end" }],
    [bars(`start,${OHLC}`, "1706693400", "1706693460"), "start"],
    ["time,bid,ask / 1706693400,1,2", undefined],
  ])("the reader reports of %s that the stamp is %s", async (rows, barStamp, options) => {
    const readings: FileReading[] = [];
    await bookAfter(recordedFeed([fileOf(rows)], options, (reading) => readings.push(reading)));
    expect(readings.map((reading) => reading.barStamp)).toEqual([barStamp]);
  });
});

describe("the prices of a row", () => {
  const T = 1706693400;
  test.each<[string, string, DataOptions?]>([
    [`time,side,price,size / ${T},Sell,10,3`, "10 flow -3"],
    [`timestamp,price,qty,isBuyerMaker / ${T},10,3,False`, "10 flow 3"],
    [`time,dir,p,q / ${T},B,10,3`, "10 flow 3", { priceColumn: "p", roles: { side: "dir", size: "q" } }],
    [
      `time,b,a,p,q,s / ${T},9,11,9,3,S`,
      "9 11 flow -3",
      { priceColumn: "p", roles: { bid: "b", ask: "a", size: "q", side: "s" } },
    ],
    [`time,bid,ask,p / ${T},9,11,12`, "12", { priceColumn: "p" }],
    [`time,direction,price,amount / ${T},sell,10,3`, "10 flow -3"],
    [`time,level,price / ${T},4,10`, "10", { ignore: ["level"] }],
    [`time,sym,bid,ask,bsize,asize / ${T},A,9,11,1,2`, "9x1 11x2"],
    [
      `time,last,bid1,bid_size1,ask1,ask_size1,bid2,bid_size2,ask2,ask_size2 / ${T},5,9,1,11,2,8,3,12,4`,
      "9x1 8x3 11x2 12x4",
    ],
    [`time,exchange,symbol,price / ${T},x,A,1 / ${T},y,A,2 / ${T},x,B,3`, "2", { exchange: "y" }],
    [`ticker,exchange,price,size,sip_timestamp / A,4,10,3,${T}000000000`, "10"],
    ["<DATE>,<TIME>,<BID>,<ASK>,<LAST>,<VOLUME>,<FLAGS> / 2024.01.31,09:30:00.000,9,11,9,3,94", "9 11 flow -3"],
    ["20240131 043000000,9,11,0", "9 11"],
    ["20240131 093000 0000000;10;9;11;3", "9 11"],
    [`time,close / ${T},"$1,234.50"`, "1234.5"],
    [`time;close / ${T};1.234,5 €`, "1234.5"],
    [`time,close,volume / ${T},"1,234","1,234,567"`, "1234"],
    [`time,close / ${T},"1,234"`, "1234", { decimal: "." }],
  ])("%s", async (rows, tick, options) =>
    expect(await played(fileOf(rows), options)).toEqual([`2024-01-31T09:30 ${tick}`]),
  );

  test.each<[string, number, DataOptions?]>([
    [`time,sym,price,size / ${T},A,10,3`, 1],
    [`time,price,volume / ${T},10,3`, 0],
    [`time,price,volume / ${T},10,3`, 1, { roles: { size: "volume" } }],
    [`time,bid,ask,last,volume / ${T},9,11,10,3`, 0],
    [`time,bid,ask,last,v / ${T},9,11,10,3 / ${T + 1},9,11,,`, 1, { roles: { size: "v" } }],
    ["20240131 093000 0000000;10;9;11;3", 1],
  ])("%s has %i trades without a side", async (rows, trades, options = {}) =>
    expect(await outlineOf(fileOf(rows), options, { depth: 1 })).toMatchObject({ trades }),
  );

  test("a first row with few values is not taken for a title", async () => {
    const rows = "date,close,a,b,c / 2024-01-30,1,,, / 2024-01-31,2,1,1,1";
    expect(await played(fileOf(rows))).toEqual(["2024-01-30T00:00 1", "2024-01-31T00:00 2"]);
  });

  test.each<[string, string, DataOptions?]>([
    ["date,time,price / 2024-01-31,34200.5,1", 'time is "34200.5", which is not a time of day'],
    ["date,time,price / 2024-01-31,34200000000000,1", "which is not a time of day"],
    ["date,hour,price / 2024-01-31,9,1 / 2024-01-31,10,2", 'hour, "10", is not understood'],
    ["time,price / 2024-01-31 09:30,1", "does not fit data.timeFormat", { timeFormat: "%Y-%m-%d" }],
    ["time,price / 09:30,1", "needs a year, a month and a day", { timeFormat: "%H:%M" }],
    ["date,time,price / 2024-01-31,09:30,1 / 2024-01-31,09:31,1 / Total,,2", "line 4"],
    [`time,side,price,size / ${T},0,9,1`, 'side is "0", not buy or sell'],
    ["time,price / 34200000000000,1", "is not a time"],
    [`time,side,price,size / ${T},b,9,1 / ${T},a,11,1`, 'line 3: side is "a", so its rows seem to be the levels'],
    [`time,side,price,size / ${T},buy,9,1 / ${T},sell,11,0`, "size is 0, so its rows seem to be the levels"],
    [`time,kind,price / ${T},trade,9 / ${T},Ask,11`, 'kind is "Ask"'],
    [`time,level,bid,ask / ${T},1,9,11 / ${T},2,8,12`, 'a column "level"'],
    [`time,order_id,price,size / ${T},7,9,1`, 'a column "order_id"'],
    [`time,sym,price / ${T},A,1 / ${T},B,2`, 'both "A" and "B"; choose one with data.symbol'],
    [`time,symbol,venue,price / ${T},A,x,1 / ${T},A,y,2`, 'both "x" and "y"; choose one with data.exchange'],
    [`time,symbol,strike,price / ${T},A,90,1 / ${T},A,95,2`, 'strike is both "90" and "95"'],
    [`time,name,high,low,close / ${T},A,2,1,1 / ${T},B,9,8,8`, "1 of its 2 bars repeat a time, first 1706693400"],
    [`time,symbol,price / ${T},A,1`, 'no row has data.symbol, "a"', { symbol: "a" }],
    [`start,high,low,close / ${T},2,1,1`, "set data.barLength"],
    [`${T},5,5,5,5,1 / ${T + 60},4,6,5,5,1`, "name the columns with data.header"],
    [`${T},9,11 / ${T + 1},9.5,11.25 / ${T + 2},9,11`, "name the columns with data.header"],
    [`${T},3,100 / ${T + 1},50,100.5`, "name the columns with data.header"],
    ["20240131 093000;10;12;9;11 / 20240131 093100;10;12;9;12", "name the columns with data.header"],
    ["date,time,price / 2024-01-31,86400,1", "does not fit", { timeFormat: "s since midnight" }],
    ["time,price / 1,1", "must count one of", { timeFormat: "weeks since 2024-01-31" }],
    ['{"arg":{"channel":"trades"},"data":[{"px":"1"}]}', "nor the messages of a known exchange"],
    [`${T},9,11`, "name the columns with data.header"],
    [`time,close / ${T},"1,234"`, "name the decimal mark with data.decimal"],
    [`time,close,conditions / ${T},1.125,"1,81"`, "name the decimal mark with data.decimal"],
  ])("refuses %s", (rows, message, options) => expect(played(fileOf(rows), options)).rejects.toThrow(message));

  test("two files of two symbols are not joined", () =>
    expect(played(["A", "B"].map((symbol) => fileOf(`time,symbol,price / ${T},${symbol},1`)))).rejects.toThrow(
      'both "A" and "B"',
    ));
});

test.each([
  ["time,side,price,size / 1706693400,Sell,10,3", "sell", 10],
  ["time,bid,ask,trade_price,side,size / 1706693400,9,11,11,buy,3", "buy", 11],
  ["time,bid,ask,side,size / 1706693400,9,11,buy,3", "buy", Number.NaN],
  ["<DATE>,<TIME>,<BID>,<ASK>,<LAST>,<VOLUME>,<FLAGS> / 2024.01.31,09:30:00.000,9,11,9,3,94", "sell", 9],
  ["ticker,exchange,price,size,sip_timestamp / A,4,10,3,1706693400000000000", "trade", 10],
  ["exchange,symbol,local_timestamp,side,price,amount / x,Y,1700000000000000,unknown,10,3", "trade", 10],
])("the trade in %s is a %s at %d", async (rows, kind, price) =>
  expect((await bookAfter(recordedFeed([fileOf(rows)]))).trades).toMatchObject([{ kind, price, size: 3 }]),
);

describe("a vendor's layout", () => {
  const T = 1706693400;
  const NS = `${T}000000000`;
  const twoBars = (times: string[], tail = "2,3,1,2,0") => times.map((time) => `${time},${tail}`).join(" / ");
  const COMPACT = twoBars(["20240131 042900", "20240131 043000"]).replaceAll(",", ";");

  test.each<[string, string, string, string?, DataOptions?]>([
    ["Bybit spot trades", `id,timestamp,price,volume,side,rpi / 1,${T}000,10,3,sell,0`, "10 flow -3"],
    ["Dukascopy ticks", "Time (EET),Ask,Bid,AskVolume,BidVolume / 2024.01.31 11:30:00.000,11,9,2,1", "9x1 11x2"],
    [
      "Dukascopy bars",
      `Time (UTC),Open,High,Low,Close,Volume / ${twoBars(["31.01.2024 09:29:00", "31.01.2024 09:30:00"])}`,
      "2",
    ],
    ["HistData bars", COMPACT, "2", "DAT_NT_EURUSD_M1_2024.csv"],
    ["HistData bars", twoBars(["EURUSD,202401310429", "EURUSD,202401310430"]), "2", "DAT_MS_EURUSD_M1_2024.csv"],
    ["HistData ticks", "20240131 043000;1.0354;0", "1.0354", "DAT_NT_AUDCAD_T_LAST_202401.csv"],
    ["Kraken trades", `${T},42000.1,0.5 / ${T},42000.2,0.02`, "42000.1"],
    ["Kraken trades", `10,3,${T}.0,s,m,,77`, "10 flow -3"],
    ["MetaTrader bars", twoBars(["2024.01.31 09:29", "2024.01.31 09:30"], "2,3,1,2,5,0"), "2"],
    [
      "MetaTrader ticks",
      `time,bid,ask,last,volume,time_msc,flags,volume_real / ${T + 7200},9,11,0,0,${T + 7200}000,6,0`,
      "9 11",
      "data.csv",
      { timeZone: "Europe/Athens" },
    ],
    ["NinjaTrader bars", "20240131 093000;2;3;1;2;5", "2", "ES 03-24.Last.txt"],
    ["NinjaTrader ticks", "20240131 093000;10;3", "10", "ES 03-24.Last.txt"],
    ["NinjaTrader ticks", "20240131 093000;10;9;11;3 / 20240131 093001;10;9;11;25", "9 11"],
    ["Polygon bars", `v,vw,o,c,h,l,t,n / 5,2,2,2.5,3,1,${T - 60}000,1 / 5,2,2,2,3,1,${T}000,1`, "2.5"],
    [
      "Polygon currency quotes",
      `ticker,ask_exchange,ask_price,bid_exchange,bid_price,participant_timestamp / C:EUR-USD,48,11,48,9,${NS}`,
      "9 11",
    ],
    [
      "Polygon crypto trades",
      `ticker,conditions,exchange,id,participant_timestamp,price,size / X,1,1,7,${NS},10,3`,
      "10",
    ],
    ["table", `exchange,symbol,timestamp,local_timestamp,last_price / x,A,${T}000000,${T}000000,10`, "10"],
  ])("%s: %s", async (layout, rows, tick, name, options) => {
    const path = fileOf(rows, name);
    const layouts: string[] = [];
    await bookAfter(recordedFeed([path], options, (reading) => layouts.push(reading.layout)));
    expect([...layouts, (await played(path, options))[0]]).toEqual([layout, `2024-01-31T09:30 ${tick}`]);
  });

  test("HistData's archive is known by the file in it, beside which is a report", async () => {
    const files = {
      "DAT_ASCII_EURUSD_M1_2024.txt": Buffer.from("Gap of 61s found"),
      "DAT_ASCII_EURUSD_M1_2024.csv": Buffer.from(COMPACT.replace(" / ", "\n")),
    };
    expect(await played(scratchFile("data.zip", zipSync(files)))).toEqual(["2024-01-31T09:30 2", "2024-01-31T09:31 2"]);
  });
});

test("a blank size empties its side", async () => {
  const path = fileOf("time,bid,ask,bid_size,ask_size / 1706693400,9,11,1,2 / 1706693401,9,11,,2");
  expect((await messagesOf(recordedFeed([path])))[1]).toBe("clear, ask 11x2, truncate");
});

test.each([4095, 4096, 8193])("a table of %i rows plays oldest first, in whichever order it is", async (count) => {
  const rows = Array.from({ length: count }, (_, i) => `${1706693400 + i},${i + 1}`);
  for (const ordered of [rows, rows.toReversed()]) {
    const ticks = await ticksOf(fileOf(["time,price", ...ordered].join("\n")));
    expect(ticks.map(({ time, bids }) => `${time / 1_000_000_000n},${bids[0][0]}`)).toEqual(rows);
  }
});

describeShared("reported files", () => {
  const report = (...parts: string[]) => join(SHARED, "reports", ...parts);

  async function replay(name: string) {
    const folder = report("market", name);
    const plan = await loadPipeline(join(folder, "pipeline.json"));
    const paths = readdirSync(folder).flatMap((file) => (file.startsWith("data.") ? join(folder, file) : []));
    const ticks: { status: string; time: bigint; mid: number }[] = [];
    await plan.create().run(recordedFeed(paths, plan.config.data), ({ status, timestamp, features }) => {
      ticks.push({ status, time: timestamp, mid: features.row[0] });
    });
    return ticks;
  }

  const refusals: Record<string, string> = {
    depth_rows_as_prices: "the levels or orders of a book",
  };
  const names = readdirSync(report("market"));

  test.each(names.filter((name) => !(name in refusals)))("%s plays as expected", async (name) => {
    const rows = readFileSync(report("market", name, "expected.csv"), "utf8")
      .trim()
      .split("\n")
      .slice(1);
    // Binance ends a bar in its last millisecond.
    const early = name === "binance_klines" ? 1_000_000n : 0n;
    const expected = rows.map((row) => row.split(","));
    expect(await replay(name)).toEqual(
      expected.map(([time, mid]) => ({ status: "ready", time: BigInt(time) - early, mid: Number(mid) })),
    );
  });

  test.each(Object.entries(refusals))("%s is refused for what it is", (name, message) =>
    expect(replay(name)).rejects.toThrow(message),
  );

  test.each([
    ["cm-trades-old", "2020-06-04T05:56:32.508 9635 flow -1", "2020-06-04T05:56:33.508 9636"],
    ["spot-klines", "2025-01-01T00:59:59.999 4.155", "2025-01-01T01:59:59.999 4.17"],
    [
      "spot-trades",
      "2025-01-01T00:00:00.010 93576 flow -0.00136",
      `2025-01-01T00:00:00.074 93576 flow ${0.00212 - 0.00136}`,
    ],
    ["um-aggTrades", "2025-01-01T00:00:00.010 100.1 flow 2", "2025-01-01T00:00:01.010 100 flow -1"],
    ["um-bookTicker", "2024-01-01T00:00:00.015 100x3 100.1x1", "2024-01-01T00:00:01.015 100x4 100.1x1"],
    ["um-klines", "2025-01-01T00:59:59.999 105", "2025-01-01T01:59:59.999 110"],
    ["um-trades", "2025-01-01T00:00:00.010 100.1 flow 2", "2025-01-01T00:00:01.010 100 flow -1"],
  ])("Binance's %s, zipped, with and without a header, in ms and µs", async (name, ...ticks) => {
    const path = report("other/binance_archive", `${name}.csv`);
    expect(await played(path)).toEqual(ticks);
    const text = readFileSync(path, "utf8");
    const bare = text.replace(/^[a-z].*\n/, "");
    const inMicros = (rows: string) => rows.replace(/\b1\d{12}\b/g, "$&000");
    for (const rows of [text, bare, inMicros(text), inMicros(bare)]) {
      expect(await played(scratchFile("data.zip", zipSync({ [`${name}.csv`]: Buffer.from(rows) })))).toEqual(ticks);
    }
  });

  test("Parquet's dates and times of day are joined", async () =>
    expect(await played(report("other/parquet_date_and_time/date-time.parquet"))).toEqual([
      "2024-01-02T09:30 1",
      "2024-01-02T09:31 2",
    ]));

  test("Tardis's exchanges are not merged", () => {
    const paths = ["binance-futures_quotes", "bybit_trades"].map((name) =>
      report("other/tardis_two_exchanges", `${name}.csv`),
    );
    return expect(played(paths)).rejects.toThrow('both "bybit" and "binance-futures"; choose one with data.exchange');
  });
});
