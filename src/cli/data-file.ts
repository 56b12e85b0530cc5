import { statSync } from "node:fs";
import { readHead } from "../data/unpack.ts";

const DATA_ENDING = /\.(csv|tsv|jsonl|ndjson|parquet|feather|arrow|np[yz]|dbn|gz|zst|zip)$/i;
const MODEL_ENDING = /\.(onnx|ort|ptk|cbm|ubj|pth?|keras|pkl|joblib)$/i;
/** DBN, Parquet, Arrow, NumPy and UTF-16. */
const DATA_MAGIC = /^(DBN|PAR1|ARROW1|FEA1|\xff{4}|\x93NUMPY|\xff\xfe)/;
/** LightGBM's text, XGBoost's dumps, and JSON that is one value. */
const MODEL_TEXT = /^(\xef\xbb\xbf)?\s*(tree\r?\n|booster\[|0:|\[|\{(?!.*\}\s*\n\s*\{))/;
const NOT_TEXT = /[^\t\n\r -\xff]/;
/** Holds the first line of a file of messages, though it be a deep snapshot. */
const HEAD_BYTES = 1 << 20;

/** Whether a file holds data, and not a model or a pipeline. It reads only the start. */
export async function holdsData(path: string): Promise<boolean> {
  if (DATA_ENDING.test(path)) return true;
  if (MODEL_ENDING.test(path) || !statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
  // The reader of models says what is wrong with a file that is neither.
  const head = (await readHead(path, HEAD_BYTES).catch(() => "")).toString("latin1");
  return DATA_MAGIC.test(head) || (head !== "" && !NOT_TEXT.test(head) && !MODEL_TEXT.test(head));
}
