// Python's `Pipeline.run` is held against what Node's live pipeline makes of the same recordings, a tick at a time.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recordingsFeed } from "../../src/market/feeds/open.ts";
import { loadPipeline, recordedFeed, STATUSES, writeEvents } from "../../src/market/index.ts";
import { pretick } from "../support/command.ts";
import { example, ROOT, scratchFolder } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { describeWith, execute } from "../support/tools.ts";
import { writeGained, writeLeadLag } from "./pipelines.ts";
import { PRETICK_PYTHON, runPython } from "./python.ts";

const market = join(SHARED, "market");
const DAYS = [8, 9].map((day) => join(market, `binance/spot_ethusdt_2024080${day}.gz`));
const PAIR = [`eth=${DAYS[0]}`, `btc=${join(market, "binance/spot_btcusdt_20240808.gz")}`];
const EXAMPLE = example("binance/pipeline.json");

/** Each row is float64, but for its time. */
async function writeLiveRows(path: string, file: string, data: readonly string[]): Promise<void> {
  const plan = await loadPipeline(file);
  const rows: Uint8Array[] = [];
  await plan
    .create()
    .run(recordingsFeed(plan.config, data), ({ timestamp, status, bid, ask, score, side, features }) => {
      const row = Buffer.from(
        Float64Array.of(0, STATUSES.indexOf(status), bid, ask, score, side, ...features.row).buffer,
      );
      row.writeBigInt64LE(timestamp);
      rows.push(row);
    });
  writeFileSync(path, Buffer.concat(rows));
}

describeShared("on the recordings", () => {
  describeWith([`${PRETICK_PYTHON} -c "import distributed, polars"`, "make --version"], "Python's research", () => {
    test("passes its tests, and Node and C take what it saves", async () => {
      const folder = scratchFolder();
      const at = (name: string): string => join(folder, name);
      writeFileSync(at("given.json"), JSON.stringify({ market, example: EXAMPLE }));
      writeFileSync(at("pair.json"), readFileSync(writeLeadLag(folder, { sample: undefined })));
      writeGained(folder);
      await writeLiveRows(at("example.rows"), EXAMPLE, DAYS);
      await writeLiveRows(at("pair.rows"), at("pair.json"), PAIR);
      const orders = recordedFeed([join(market, "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst")]);
      await writeEvents(at("orders.events"), await loadPipeline(EXAMPLE), orders);
      await pretick("replay", at("pair.json"), ...PAIR, "--events-out", at("pair.events"));
      const tables = ["--features-out", at("features.parquet"), "--signals-out", at("signals.parquet")];
      expect((await pretick("replay", EXAMPLE, ...DAYS, ...tables)).stdout).toMatch(
        /^read .* as Binance.*\nwrote .*features.parquet\n$/,
      );

      runPython(folder, ["-m", "unittest", "test_research"]);

      const restored = (await loadPipeline(EXAMPLE)).create();
      restored.restore(readFileSync(at("python.snapshot")));
      expect(restored.status).toBe("ready");
      const { score } = (await loadPipeline(at("python.ptk"))).create().process(readFileSync(at("pair.events")));
      execute(at("library"), "make", "-f", "alpha.mk");
      const main = join(ROOT, "test/ship/scores.c");
      execute(at("library"), "cc", "-I.", main, "libalpha_pipeline.a", "-lm", "-o", "scores");
      execute(at("library"), "sh", "-c", "./scores < ../pair.events > scores.bin");
      expect(readFileSync(at("library/scores.bin")).equals(new Uint8Array(score.slice().buffer))).toBe(true);
    });
  });
});
