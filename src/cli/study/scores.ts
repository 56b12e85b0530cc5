// Python's way to `studyScores`: node scores.js OPTIONS_JSON TRADES_FILE. It prints the study as JSON.
// Standard input holds the columns time, bid, ask, score and status, one after another, with 8 bytes to a value.
import { arrayBuffer } from "node:stream/consumers";
import { PretickError } from "../../base/errors.ts";
import { studyScores } from "../../market/replay/scores.ts";
import { withTradesFile } from "../../market/replay/trades-file.ts";
import { EXIT } from "../terminal.ts";

const COLUMNS = 5;

const [options, tradesPath] = process.argv.slice(2);
const bytes = await arrayBuffer(process.stdin);
const rows = bytes.byteLength / (8 * COLUMNS);
const [bid, ask, score, status] = [1, 2, 3, 4].map((column) => new Float64Array(bytes, 8 * rows * column, rows));
const table = { time: new BigInt64Array(bytes, 0, rows), bid, ask, score, status };
try {
  const study = await withTradesFile(tradesPath, (onTrade) => studyScores(table, { ...JSON.parse(options), onTrade }));
  console.log(JSON.stringify(study));
} catch (error) {
  if (!(error instanceof PretickError)) throw error;
  console.error(`pretick: ${error.message}`);
  process.exitCode = EXIT.badInput;
}
