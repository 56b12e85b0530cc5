// Runs a node to the end of its recording, and prints what it did once its code was warm.
import { createLogger, startNode } from "../dist/edge/index.js";

const WARM_SHARE = 0.3;
const { messages, ...options } = JSON.parse(process.argv[2]);
const node = await startNode({ ...options, speed: Infinity, log: createLogger("error") });
const now = () => {
  const { user, system } = process.cpuUsage();
  return {
    ticks: node.status().pipelines[0].ticks,
    seconds: performance.now() / 1e3,
    cpuSeconds: (user + system) / 1e6,
  };
};
let start = now();
let end = start;
const timer = setInterval(() => {
  if (start.ticks < WARM_SHARE * messages) start = now();
}, 20);
await node.supervisors[0].runner.ended.finally(() => {
  end = now();
  clearInterval(timer);
});
await node.close();
if (!node.supervisors[0].runner.feeds.every(({ status }) => status === "ready"))
  throw new Error("some symbols never became ready: give more --messages");
const ticks = end.ticks - start.ticks;
console.log(
  JSON.stringify({
    ticks: end.ticks,
    perSecond: ticks / (end.seconds - start.seconds),
    perCpuSecond: ticks / (end.cpuSeconds - start.cpuSeconds),
    residentBytes: 1024 * process.resourceUsage().maxRSS,
  }),
);
