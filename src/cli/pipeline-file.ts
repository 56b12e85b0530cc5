import { readFileSync } from "node:fs";
import { extname } from "node:path";
import { reading } from "../runtime/files.ts";

/** XGBoost saves JSON too. */
export const isPipeline = (path: string): boolean =>
  extname(path).toLowerCase() === ".json" && !reading(path, () => readFileSync(path)).includes('"learner"');
