import { serveParent } from "../../service/subprocess.ts";
import { trainRelease } from "./local-training.ts";

const api = { trainRelease };
export type TrainingProcess = typeof api;

serveParent(api);
