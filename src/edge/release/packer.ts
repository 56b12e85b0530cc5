// Compiles a node's own model file, in a process that may fail without harm.
import { serveParent } from "../../service/subprocess.ts";
import { packFormulas } from "./formulas.ts";
import { packPipeline } from "./pack.ts";

const api = { packPipeline, packFormulas };
export type ReleasePacker = typeof api;

serveParent(api);
