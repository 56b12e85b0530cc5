// Compiles a node's own model file, in a process that may fail without harm.
import { serveAside } from "../../service/subprocess.ts";
import { packPipeline } from "./pack.ts";

const api = { packPipeline };
export type Packer = typeof api;

serveAside(api);
