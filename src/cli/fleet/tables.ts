import { DRIFT_KINDS, shortId } from "../../edge/internal.ts";
import type { Overview, ReleaseSummary, RolloutSummary } from "../../fleet/overview.ts";
import { formatBytes, formatCount, formatMicros, printable, table } from "../terminal.ts";

const describe = ({ id, by = "a removed key", note, rollbackTo }: ReleaseSummary): string =>
  `${shortId(id)} by ${by}${rollbackTo ? `, back to ${shortId(rollbackTo)}` : ""}${note ? `: ${note}` : ""}`;

export function rolloutLine({ stage, reason, release, members }: RolloutSummary): string {
  const size = `${formatBytes(release.updateBytes)} to send of ${formatBytes(release.bundleBytes)}`;
  return printable(
    `${stage}: ${describe(release)} (${formatCount(members)} nodes, ${size})${reason ? `. ${reason}` : ""}`,
  );
}

export function statusParagraphs({ nodes, pipelines }: Overview): string[] {
  const rows = nodes.flatMap(({ node, enrolled, present, key, pipelines: own }) =>
    own.map(({ pipeline, release, ticks, p50Micros, p99Micros, drift, progress }) => [
      node,
      pipeline,
      release ? shortId(release) : "none",
      formatCount(ticks),
      ...[p50Micros, p99Micros].map(formatMicros),
      DRIFT_KINDS.filter((kind) => drift[kind].state === "drifted").join(", ") || drift.features.state,
      enrolled
        ? present
          ? [progress?.phase, progress?.verdict, progress?.reason].filter(Boolean).join(", ")
          : "silent"
        : `not enrolled: ${key}`,
    ]),
  );
  return [
    rows.length > 0
      ? table([["node", "pipeline", "release", "ticks", "p50", "p99", "drift", "update"], ...rows], "lllrrr")
      : "No node is on the broker.",
    ...pipelines.map(({ pipeline, stable, earlier, rollout }) =>
      table([
        [pipeline, "stable", stable ? describe(stable) : "none"],
        ...earlier.slice(0, 3).map((release) => ["", "before", describe(release)]),
        ...(rollout ? [["", "rollout", rolloutLine(rollout)]] : []),
      ]),
    ),
  ];
}
