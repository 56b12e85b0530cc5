import { serveAside } from "../../node/aside.ts";
import { trainRelease } from "./local-training.ts";

const api = { trainRelease };
export type TrainingProcess = typeof api;

serveAside(api);
