import { type Html, html } from "../../base/page/html.ts";
import type { NodeSample } from "./node-history.ts";

/** Samples that are further apart are not joined, so that a silence shows as a gap. */
const GAP_MILLIS = 5000;
const [WIDTH, HEIGHT] = [600, 100];

export interface TraceOptions {
  readonly of: Exclude<keyof NodeSample, "time">;
  readonly label: string;
  readonly now: number;
  readonly spanMillis: number;
}

/** A line over time, from 0 to `top`, its greatest value. It stretches to any size. */
export function trace(
  samples: readonly NodeSample[],
  { of, label, now, spanMillis }: TraceOptions,
): { svg: Html; top: number } {
  const shown = samples.filter(
    (sample) => sample.time <= now && now - sample.time <= spanMillis && (of !== "p99Micros" || sample[of] > 0),
  );
  const top = Math.max(0, ...shown.map((sample) => sample[of]));
  const stretches: (readonly [number, number])[][] = [];
  for (const [i, sample] of shown.entries()) {
    if (i === 0 || sample.time - shown[i - 1].time >= GAP_MILLIS) stretches.push([]);
    const [across, up] = [1 - (now - sample.time) / spanMillis, sample[of] / (top || 1)];
    stretches.at(-1)?.push([Math.round(WIDTH * across), Math.round(HEIGHT * (1 - up))]);
  }
  const line = stretches.map((points) => `M${points.join(" ")}h0`);
  const area = stretches.map((points, i) => `${line[i]}V${HEIGHT}H${points[0][0]}z`);
  const svg = html`<svg class="trace" viewBox="0 0 ${WIDTH} ${HEIGHT}" preserveAspectRatio="none" role="img" aria-label="${label}"><path class="area" d="${area}"/><path class="line" d="${line}"/></svg>`;
  return { svg, top };
}
