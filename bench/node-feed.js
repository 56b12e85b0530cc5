// A feed that spins until each tick is due. It notes how long after that the signal came, and the thread was free again.
import { getEnvironmentData } from "node:worker_threads";

const { gapMillis, latencies, occupied, conditions } = getEnvironmentData("bench");
let due = 0;

export function noteLatency({ sequence }) {
  latencies[sequence % latencies.length] = 1000 * (performance.now() - due);
}

export default async function feed(market, onTick) {
  const { bids, asks } = market.book;
  market.setBook([[100, 1]], [[100.01, 1]]);
  for (let count = 0; ; count++) {
    market.advance({ seconds: 1.7e9 + Math.floor(count / 1000), nanos: (count % 1000) * 1e6 });
    bids.set(100, conditions[0] * (1.5 + Math.sin(count)));
    asks.set(100.01, 1.5 + Math.cos(1.7 * count));
    market.confirmBook();
    // After a stall of the machine, the schedule goes on from there.
    due = Math.max(due + gapMillis, performance.now() - gapMillis);
    while (performance.now() < due);
    onTick();
    occupied[count % occupied.length] = 1000 * (performance.now() - due);
  }
}
