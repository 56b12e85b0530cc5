// One build's node, in a process of its own. Its arguments are the library, the pipeline, a folder, a CPU and a count of ticks.
import { once } from "node:events";
import { fileURLToPath, pathToFileURL } from "node:url";
import { setEnvironmentData } from "node:worker_threads";

const [library, pipeline, dir, cpu, ticks] = process.argv.slice(2);
const { startNode, createLogger } = await import(pathToFileURL(library).href);
const answered = new BigInt64Array(new SharedArrayBuffer(8 * Number(ticks))).fill(0n);
setEnvironmentData("answered", answered);
const handler = fileURLToPath(new URL("socket-handler.js", import.meta.url));
const node = await startNode({ pipelines: [pipeline], dir, cpus: [Number(cpu)], handler, log: createLogger("error") });
process.send("started");
await once(process, "message");
const times = Array.from(answered);
await node.close();
process.send(times, () => process.exit());
