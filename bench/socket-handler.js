// Notes when each answer came, by the clock that all processes share.
import { getEnvironmentData } from "node:worker_threads";

const answered = getEnvironmentData("answered");

export default function noteAnswer({ sequence }) {
  answered[sequence] = process.hrtime.bigint();
}
