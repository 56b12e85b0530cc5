// Notes the time of each answer. A handler is called only after the ring is written, so this goes ahead of the writer.
import { writeFileSync } from "node:fs";
import { SignalWriter } from "../dist/edge/shm/signal-writer.js";

const times = new BigInt64Array(1 << 20).fill(1n);
const { write } = SignalWriter.prototype;
SignalWriter.prototype.write = function (answered) {
  times[answered.sequence] = process.hrtime.bigint();
  write.call(this, answered);
};
process.on("exit", () => writeFileSync(process.env.ANSWER_TIMES, times));

export default () => {};
