import { type TableField, writeTable } from "../../data/write.ts";
import type { Trade } from "./desks.ts";

const FIELDS: Readonly<Record<keyof Trade, TableField>> = {
  latency: { name: "latency", type: "text" },
  threshold: { name: "threshold", type: "float64" },
  time: { name: "time_ns", type: "int64" },
  fillTime: { name: "fill_time_ns", type: "int64" },
  side: { name: "side", type: "int32" },
  score: { name: "score", type: "float64" },
  mid: { name: "mid", type: "float64" },
  touch: { name: "touch", type: "float64" },
  price: { name: "price", type: "float64" },
  traded: { name: "traded", type: "float64" },
  exit: { name: "exit", type: "float64" },
  edgeBp: { name: "edge_bp", type: "float64" },
};
const KEYS = Object.keys(FIELDS) as (keyof Trade)[];

/** Runs a study, and writes its trades as they come. Without a path it only runs it. */
export async function withTradesFile<Result>(
  path: string | undefined,
  study: (onTrade?: (trade: Trade) => void) => Result | Promise<Result>,
): Promise<Result> {
  if (path === undefined) return study();
  const results: Result[] = [];
  await writeTable(path, Object.values(FIELDS), async (writer) => {
    const write = (trade: Trade): void => {
      for (const [i, key] of KEYS.entries()) writer.columns[i][writer.row] = trade[key];
      writer.next();
    };
    results.push(await study(write));
  });
  return results[0];
}
