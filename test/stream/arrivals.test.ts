import { describe, expect, it } from "vitest";
import { burstyArrivals, modelPeer, scheduleOf } from "../../src/timing/arrivals.ts";

describe("arrivals", () => {
  it("start at 0, have their long pauses cut, and never run backwards", () => {
    expect([...scheduleOf([50, 52, 9000, 8000, 8001, 8002], { rows: 5 })]).toEqual([0, 2, 3002, 3002, 3003]);
  });

  it("are generated the same each time, with about half of the rows in the wake of another", () => {
    const [due, again] = [1, 2].map(() => scheduleOf(burstyArrivals(), { rows: 5000 }));
    expect(again).toEqual(due);
    expect(due.filter((time, i) => time - due[i - 1] <= 3).length / due.length).toBeCloseTo(0.5, 1);
  });

  it("wait for a peer's run, and then share the next one if the model has a window", () => {
    const due = Float64Array.of(0, 1, 2, 100);
    expect(modelPeer(due, 10, true)).toMatchObject({ mean: (10 + 19 + 18 + 10) / 4, max: 19, pushed: 1 / 4 });
    expect(modelPeer(due, 10, false)).toMatchObject({ mean: (10 + 19 + 28 + 10) / 4, max: 28, pushed: 0 });
  });
});
